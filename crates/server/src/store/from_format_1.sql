-- Runs after log.sql, with the measurements of format 1 renamed.
INSERT INTO measurements
SELECT number, user, service, is_instant, time, iif(is_instant, time, NULL), 0, 1, value
FROM old_measurements;
DROP TABLE old_measurements;

INSERT INTO metrics SELECT 1, value_column, unit FROM models ORDER BY number DESC LIMIT 1;
ALTER TABLE models DROP COLUMN value_column;
ALTER TABLE models DROP COLUMN unit;

UPDATE store SET unmarked_export = (SELECT max(last) FROM exports WHERE last > 0);
DROP TABLE exports;
