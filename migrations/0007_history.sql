-- A feed's history: its deliveries in the order in which they were accepted. A report pins how many there were.
CREATE TABLE acceptances (
    contract      text        NOT NULL,
    dataset       text        NOT NULL,
    line          text        NOT NULL,
    place         bigint      NOT NULL,
    validation_id uuid        NOT NULL UNIQUE REFERENCES deliveries,
    partition     text        NOT NULL,
    submitted_at  timestamptz NOT NULL,
    accepted_at   timestamptz NOT NULL,
    -- Null for a batch that was released although it could not be read.
    rows          bigint,
    digest        text,
    PRIMARY KEY (contract, dataset, line, place)
);

CREATE INDEX acceptances_by_digest ON acceptances (digest);

CREATE TABLE delivery_traces (
    validation_id uuid  PRIMARY KEY REFERENCES deliveries,
    writing       bytea NOT NULL,
    -- The rows that did not go on, as a roaring bitmap.
    dropped       bytea
);

-- The files of the values that an accepted delivery brought, which are in the batch store.
-- An erasure replaces one with a file that lacks the subject's values.
CREATE TABLE remembered_files (
    file          uuid PRIMARY KEY,
    validation_id uuid NOT NULL REFERENCES acceptances (validation_id),
    memory        text NOT NULL,
    digest        text NOT NULL
);

CREATE INDEX remembered_files_by_validation ON remembered_files (validation_id);

-- How each check and each column did in each delivery.
CREATE TABLE marks (
    -- A hash of the contract, the dataset, and the check or column, whose names could be too long for an index.
    topic         uuid        NOT NULL,
    failed        boolean     NOT NULL,
    submitted_at  timestamptz NOT NULL,
    validation_id uuid        NOT NULL,
    failing       text[]      NOT NULL,
    PRIMARY KEY (topic, failed, submitted_at, validation_id)
);

-- The checks that stopped a delivery.
CREATE TABLE stops (
    contract      text        NOT NULL,
    dataset       text        NOT NULL,
    submitted_at  timestamptz NOT NULL,
    validation_id uuid        NOT NULL REFERENCES deliveries,
    check_id      text        NOT NULL
);

CREATE INDEX stops_by_time ON stops (contract, submitted_at);

-- The key is what makes a window recorded, and told of, just once.
CREATE TABLE sla_windows (
    contract text        NOT NULL,
    dataset  text        NOT NULL,
    line     text        NOT NULL,
    due      timestamptz NOT NULL,
    status   text        NOT NULL,
    record   bytea       NOT NULL,
    PRIMARY KEY (contract, dataset, line, due)
);

CREATE TABLE reference_versions (
    name      text        NOT NULL,
    version   bigint      NOT NULL,
    stored_at timestamptz NOT NULL,
    reference bytea       NOT NULL,
    file      uuid        NOT NULL UNIQUE,
    PRIMARY KEY (name, version)
);

CREATE TABLE waivers (
    id       uuid        PRIMARY KEY,
    contract text        NOT NULL,
    -- When it expires, or was revoked.
    ends_at  timestamptz NOT NULL,
    waiver   bytea       NOT NULL
);

CREATE INDEX waivers_by_end ON waivers (contract, ends_at);

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON acceptances        FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON delivery_traces    FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON marks              FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON stops              FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON sla_windows        FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON reference_versions FOR EACH ROW EXECUTE FUNCTION refuse_change();
