-- Chats that have blocked or removed the bot. Their scheduled prompts are paused as they fall due.
CREATE TABLE blocked (conversation_id INTEGER PRIMARY KEY);
