"""What the command line imports, and when."""

import subprocess
import sys


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()


def test_help_imports_no_feature_and_no_library_but_click():
    loaded = set(modules_after("from bot.cli import main; main(['--help'], standalone_mode=False)"))
    loaded -= set(modules_after(""))
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names == {"adapters", "bot", "click"}
    assert [name for name in loaded if name.startswith(("bot.features.", "bot.builtin.", "asyncio"))] == []


def test_only_the_commands_that_show_a_price_import_a_feature():
    loaded = modules_after("""
import importlib, pkgutil, bot.cli
for module in pkgutil.iter_modules(bot.cli.__path__, "bot.cli."):
    if module.name != "bot.cli.indexing":  # the errands import theirs as they run
        importlib.import_module(module.name)
""")
    assert "bot.cli.doctor" in loaded and [name for name in loaded if name.startswith("bot.features.")] == []
