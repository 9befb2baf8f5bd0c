-- The tables of version 1, to which migrate adds. Times are Unix seconds. Every blob ends in its CRC-32.

-- Where to resume reading Kafka.
CREATE TABLE offsets (
    topic TEXT, part INTEGER, next INTEGER NOT NULL, sum INTEGER NOT NULL,
    PRIMARY KEY (topic, part)
) WITHOUT ROWID;

-- The last few minutes of data that each zone sent, in order of arrival.
CREATE TABLE progress (
    id INTEGER PRIMARY KEY, zone TEXT NOT NULL, minute INTEGER NOT NULL, arrived INTEGER NOT NULL,
    UNIQUE (zone, minute)
);

-- One row: no closed rollup holds a second from this time on.
CREATE TABLE closed (until INTEGER NOT NULL);
INSERT INTO closed VALUES (0);

-- Slots and parts are keyed by time first, so that a commit dirties few pages.
CREATE TABLE slots (
    start INTEGER, service TEXT, stage INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
    PRIMARY KEY (start, service)
) WITHOUT ROWID;
CREATE INDEX slots_by_service ON slots (service, start);

CREATE TABLE parts (id INTEGER PRIMARY KEY, minute INTEGER NOT NULL, service TEXT NOT NULL, data BLOB NOT NULL);
CREATE INDEX parts_by_minute ON parts (minute, service);

CREATE TABLE rollups (
    id INTEGER PRIMARY KEY CHECK (id < 1 << 31),
    service TEXT NOT NULL, start INTEGER NOT NULL, width INTEGER NOT NULL, closed INTEGER NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL, heard BLOB NOT NULL
);
CREATE INDEX rollups_by_service ON rollups (service, start, width, closed);

CREATE TABLE series (
    id INTEGER PRIMARY KEY CHECK (id < 1 << 32),
    service TEXT NOT NULL, caller TEXT NOT NULL, procedure TEXT NOT NULL, place TEXT NOT NULL,
    UNIQUE (service, caller, procedure, place)
);

-- One series of one rollup, with the id rollup << 32 | series. A series that
-- equals another of its rollup names that one in same, and has no data. Series 0
-- says which rules made the rollup's drops.
CREATE TABLE points (id INTEGER PRIMARY KEY, same INTEGER, data BLOB);

CREATE TABLE imports (
    service TEXT NOT NULL, caller TEXT NOT NULL, procedure TEXT NOT NULL, zone TEXT NOT NULL,
    first INTEGER NOT NULL, last INTEGER NOT NULL, data BLOB NOT NULL,
    UNIQUE (service, caller, procedure, zone)
);
CREATE INDEX imports_by_time ON imports (service, first, last);
