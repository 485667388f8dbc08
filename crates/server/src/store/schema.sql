CREATE TABLE measurements (
    number     INTEGER PRIMARY KEY, -- from 1, with no gaps
    user       TEXT NOT NULL,
    service    TEXT NOT NULL,
    is_instant INTEGER NOT NULL,    -- whether time is Unix milliseconds, or else a slice number
    time       INTEGER NOT NULL,
    value      REAL,                -- NULL for a probe that failed
    copies     INTEGER NOT NULL     -- equal measurements that the model held when this one came
) STRICT;

CREATE TABLE attributes (
    number INTEGER PRIMARY KEY,
    after  INTEGER NOT NULL,        -- how many measurements were stored before it
    side   TEXT NOT NULL,           -- 'user' or 'service'
    id     TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    UNIQUE (side, id, name)
) STRICT;

-- Where each update of the latest model ended. What a model learns depends on how its measurements
-- are grouped, so a restart repeats the groups.
CREATE TABLE steps (
    measurements INTEGER NOT NULL,
    attributes   INTEGER NOT NULL,
    PRIMARY KEY (measurements, attributes)
) STRICT, WITHOUT ROWID;

-- The batches that came with an idempotency key.
CREATE TABLE batches (
    key    TEXT PRIMARY KEY,
    digest TEXT NOT NULL,
    last   INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The model files that were served.
CREATE TABLE models (
    number         INTEGER PRIMARY KEY,
    digest         TEXT NOT NULL UNIQUE,
    includes       INTEGER NOT NULL, -- the file contains the measurements up to this number
    user_column    TEXT NOT NULL,
    service_column TEXT NOT NULL,
    time_column    TEXT,
    value_column   TEXT NOT NULL,
    unit           TEXT
) STRICT;

-- The number of the last measurement of each export.
CREATE TABLE exports (last INTEGER PRIMARY KEY) STRICT;
