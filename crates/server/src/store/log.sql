CREATE TABLE measurements (
    number      INTEGER PRIMARY KEY, -- from 1; only expiry leaves gaps
    user        TEXT NOT NULL,
    service     TEXT NOT NULL,
    is_instant  INTEGER NOT NULL,    -- whether time is Unix milliseconds, or else a slice number
    time        INTEGER NOT NULL,
    stated_time INTEGER,             -- the instant that the client gave, if it gave one
    has_key     INTEGER NOT NULL,    -- whether its batch had an idempotency key
    metric      INTEGER NOT NULL,    -- its number in metrics
    value       REAL                 -- NULL for a probe that failed
) STRICT;

CREATE INDEX stated ON measurements (stated_time, user, service) WHERE stated_time IS NOT NULL;

CREATE TABLE metrics (
    number INTEGER PRIMARY KEY,      -- from 1, with no gaps
    name   TEXT NOT NULL,
    unit   TEXT
) STRICT;

CREATE TABLE store (
    identity        TEXT NOT NULL,   -- what exports and model files call this store
    unmarked_export INTEGER          -- the end of the last export of format 1, whose rows had no position
) STRICT;

INSERT INTO store VALUES (lower(hex(randomblob(6))), NULL);

-- Retirements and changed attributes, numbered along with the attributes.
CREATE TABLE edits (
    number INTEGER PRIMARY KEY,
    side   TEXT NOT NULL,
    id     TEXT NOT NULL,
    name   TEXT NOT NULL,            -- of the attribute; empty for a retirement
    value  TEXT,                     -- NULL takes the attribute away
    until  INTEGER,                  -- a retired id's measurements up to this time are disregarded
    UNIQUE (side, id, name)
) STRICT;

-- The latest models that the server has fitted. Each is listed before its file is written.
CREATE TABLE own_models (
    number       INTEGER PRIMARY KEY,
    digest       TEXT NOT NULL UNIQUE,
    origin       TEXT,               -- the digest of the user's model file that it descends from
    measurements INTEGER NOT NULL,   -- it contains the log up to these numbers
    attributes   INTEGER NOT NULL
) STRICT;
