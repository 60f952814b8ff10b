-- Where each version stands now. How it got there is in lifecycle_events.
CREATE TABLE version_standings (
    version_id    bigint  PRIMARY KEY REFERENCES contract_versions,
    status        text    NOT NULL CHECK (status IN ('draft', 'active', 'deprecated', 'retired')),
    shadow        boolean NOT NULL CHECK (status = 'draft' OR NOT shadow),
    activated_at  timestamptz,
    deprecated_at timestamptz,
    sunset        timestamptz CHECK ((sunset IS NULL) = (deprecated_at IS NULL))
);

CREATE TABLE subscriptions (
    contract_id  bigint NOT NULL REFERENCES contracts,
    line         text   NOT NULL,
    consumer     text   NOT NULL,
    subscription bytea  NOT NULL,
    PRIMARY KEY (contract_id, line, consumer)
);

CREATE TABLE lifecycle_events (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    contract_id bigint NOT NULL REFERENCES contracts,
    event       bytea  NOT NULL
);

CREATE INDEX lifecycle_events_by_contract ON lifecycle_events (contract_id, id);

CREATE TRIGGER immutable
    BEFORE UPDATE OR DELETE ON lifecycle_events
    FOR EACH ROW EXECUTE FUNCTION refuse_change();
