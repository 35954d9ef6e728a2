CREATE TABLE agent_memory_threads (
    thread    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant    bytea NOT NULL,
    "user"    bytea NOT NULL,
    root      bytea NOT NULL,
    name      bytea NOT NULL,
    holder    bytea NOT NULL,
    lease_end bigint NOT NULL,
    last_seq  bigint NOT NULL DEFAULT 0,
    updated   bigint NOT NULL DEFAULT 0,
    progress  text NOT NULL DEFAULT 'idle',
    agent     bytea NOT NULL DEFAULT '',
    metadata  bytea NOT NULL DEFAULT 'null',
    UNIQUE (tenant, "user", root, name)
);

CREATE TABLE agent_memory_records (
    thread      bigint NOT NULL,
    seq         bigint NOT NULL,
    position    bigint,
    is_snapshot boolean NOT NULL,
    attachments text,
    body        bytea NOT NULL,
    PRIMARY KEY (thread, seq)
);

CREATE TABLE agent_memory_attachments (
    tenant bytea NOT NULL,
    "user" bytea NOT NULL,
    id     text NOT NULL,
    uses   bigint NOT NULL,
    data   bytea NOT NULL,
    PRIMARY KEY (tenant, "user", id)
);

CREATE TABLE agent_memory_signals (
    thread bigint NOT NULL,
    id     bigint GENERATED ALWAYS AS IDENTITY,
    body   bytea NOT NULL,
    PRIMARY KEY (thread, id)
);

CREATE TABLE agent_memory_tasks (
    id       bytea PRIMARY KEY,
    thread   bigint NOT NULL,
    name     bytea NOT NULL,
    agent    bytea NOT NULL,
    caller   bytea NOT NULL,
    end_user bytea,
    state    text NOT NULL,
    updated  bigint NOT NULL,
    last_seq bigint NOT NULL,
    records  text NOT NULL
);
