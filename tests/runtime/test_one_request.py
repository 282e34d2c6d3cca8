from bot.testing import until


async def test_a_comment_that_arrives_with_a_forward_waits_for_the_other_forwards(bot):
    together = [bot.ana.message("Sum up"), bot.ana.message("First", more_coming=True)]
    await bot.platform.gateway.accept(together)
    await until(lambda: bot.clock.now_ms() + 2000 in bot.clock.sleepers.values())
    await bot.ana.send("Second", more_coming=True)
    await bot.clock.run_until(lambda: bot.ana.replies)
    [seen] = bot.model.requests
    assert all(text in seen.prompt for text in ("Sum up", "First", "Second"))


async def test_a_long_quote_reaches_the_model_whole(bot):
    await bot.ana.say("Translate this", quote=(plan := "Then we walk. " * 280 + "Book the ferry."))
    assert plan in bot.model.last.prompt


async def test_a_quote_too_long_for_the_context_is_cut_and_the_request_is_kept(start):
    bot = await start(agents={"main": {"max_tokens": 8000}})
    await bot.ana.say("Translate this", quote="Then we walk. " * 20_000)
    assert "Translate this" in bot.model.last.prompt and len(bot.model.last.prompt) < 40_000
