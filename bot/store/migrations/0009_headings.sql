-- An input's heading is kept apart from its words, and nothing else has one.
ALTER TABLE projection ADD COLUMN heading TEXT NOT NULL DEFAULT '';

-- Every row began "[evt_KEY|type] ", and an input went on "2027-03-01 Mon 09:30 +00:00 Ana: ".
UPDATE projection SET text = substr(text, instr(text, '] ') + 2)
WHERE text GLOB '[[]evt_*|*] *';

UPDATE projection SET
    heading = printf('[evt_%x|%s|from %s]', key, substr(text, 1, 27), substr(text, 29, instr(text, ': ') - 29)),
    text = substr(text, instr(text, ': ') + 2)
WHERE type = 'external_input' AND text GLOB '????-??-?? ??? ??:?? ???:?? *: *';
