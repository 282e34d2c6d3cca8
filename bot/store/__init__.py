"""All the SQL. Each module is one table: plain functions that run inside `Store.read` or `Store.write`."""
