CREATE TABLE partitions (
    namespace     INTEGER PRIMARY KEY,
    tenant        TEXT NOT NULL,
    user          TEXT NOT NULL,
    kind          TEXT NOT NULL,
    root          TEXT NOT NULL,
    thread        TEXT NOT NULL,
    count         INTEGER NOT NULL DEFAULT 0,
    latest        INTEGER NOT NULL DEFAULT 0,
    latest_vector INTEGER NOT NULL DEFAULT 0,
    revision      INTEGER NOT NULL DEFAULT 0,
    UNIQUE (tenant, user, kind, root, thread)
);

CREATE TABLE entries (
    version    INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace  INTEGER NOT NULL,
    id         TEXT NOT NULL,
    at         INTEGER NOT NULL,
    speaker    TEXT,
    thread     TEXT,
    agent      TEXT,
    user       TEXT,
    text       TEXT NOT NULL,
    utc_offset INTEGER NOT NULL DEFAULT 0,
    UNIQUE (namespace, id)
);
CREATE INDEX entries_in_order ON entries (namespace);
CREATE INDEX entries_by_origin ON entries (namespace, user, thread);

CREATE TABLE vectors (
    sequence  INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace INTEGER NOT NULL,
    version   INTEGER NOT NULL UNIQUE REFERENCES entries ON DELETE CASCADE,
    model     TEXT NOT NULL,
    data      BLOB NOT NULL
);
CREATE INDEX vectors_in_order ON vectors (namespace);

CREATE TABLE pages (
    namespace INTEGER NOT NULL,
    key       INTEGER NOT NULL,
    data      BLOB NOT NULL,
    UNIQUE (namespace, key)
);

-- It has a row for as long as the file may hold stray copies that only a rewrite removes.
CREATE TABLE rewrite_due (reason TEXT NOT NULL);
