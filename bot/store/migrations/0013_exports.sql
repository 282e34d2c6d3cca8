-- An export that waits to be sent could be told only by its name.
UPDATE outbox SET message = json_set(message, '$.export', json('true')) WHERE file_name GLOB 'cardloop-export-*';
