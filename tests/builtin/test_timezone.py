"""/timezone. The clock starts at noon UTC on Monday 2027-03-01."""


async def test_zones_as_people_type_them(bot):
    answers = {
        "new york": "is America/New_York",
        "São Paulo": "is America/Sao_Paulo",
        "europe/berlin": "is Europe/Berlin",
        "Istanbul": "15:00",
        "上海": "is Asia/Shanghai",
        "北京时间": "is Asia/Shanghai",
        "Asia/Beijing": "is Asia/Shanghai",
        "Pacific Standard Time": "is America/Los_Angeles",
        "“Asia / Tokyo”": "is Asia/Tokyo",
        "Canada": "“Canada”. To change it",
        "ＵＴＣ＋８": "is UTC+8, where it is Mon 2027-03-01 20:00",
        "GMT -05:00": "07:00",
        "+0530": "17:30",
        "+10": "22:00",
        "CST": "Asia/Shanghai / America/Chicago?",
        "Berln": "mean Europe/Berlin?",
        "UTC+99": "do not know",
        "../../etc/passwd": "do not know",
        "default": "is UTC,",
    }
    for typed, answer in answers.items():
        assert answer in await bot.ana.say(f"/timezone {typed}")
