CREATE TABLE verifications (
    id       uuid  PRIMARY KEY,
    contract text  NOT NULL,
    record   bytea NOT NULL,
    source   bytea NOT NULL
);

CREATE INDEX verifications_by_contract ON verifications (contract, id);

CREATE TABLE pipeline_versions (
    id      uuid    PRIMARY KEY,
    name    text    NOT NULL,
    version integer NOT NULL,
    record  bytea   NOT NULL,
    source  bytea   NOT NULL,
    UNIQUE (name, version)
);

-- One that is running is a job too, with a lease like a validation's.
CREATE TABLE pipeline_runs (
    id            uuid        PRIMARY KEY,
    pipeline      text        NOT NULL,
    version_id    uuid        NOT NULL REFERENCES pipeline_versions,
    state         text        NOT NULL,
    record        bytea       NOT NULL,
    output_prefix text,
    available_at  timestamptz NOT NULL DEFAULT now(),
    claims        integer     NOT NULL DEFAULT 0,
    attempts      integer     NOT NULL DEFAULT 0
);

CREATE INDEX pipeline_runs_by_pipeline ON pipeline_runs (pipeline, id);
CREATE INDEX pipeline_runs_to_do       ON pipeline_runs (id) WHERE state = 'running';

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON verifications     FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON pipeline_versions FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON pipeline_runs
    FOR EACH ROW WHEN (OLD.state IN ('finished', 'errored')) EXECUTE FUNCTION refuse_change();
