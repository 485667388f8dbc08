CREATE TABLE attributes (
    number INTEGER PRIMARY KEY,
    after  INTEGER NOT NULL,        -- how many measurements were stored before it
    side   TEXT NOT NULL,           -- 'user' or 'service'
    id     TEXT NOT NULL,
    name   TEXT NOT NULL,
    value  TEXT NOT NULL,
    UNIQUE (side, id, name)
) STRICT;

-- Where each update of the latest model ended. The vectors of newly measured users and services depend
-- on how their measurements are grouped, so a restart repeats the groups.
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
    time_column    TEXT
) STRICT;
