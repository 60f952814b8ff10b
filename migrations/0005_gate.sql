-- The validations that bear on a partition. Its status at any moment follows from these rows and the decisions.
CREATE TABLE deliveries (
    validation_id   uuid        PRIMARY KEY REFERENCES validations,
    contract        text        NOT NULL,
    dataset         text        NOT NULL,
    line            text        NOT NULL,
    partition       text        NOT NULL,
    submitted_at    timestamptz NOT NULL,
    ended_at        timestamptz NOT NULL,
    -- Passed or degraded, in a run no laxer than its contract.
    accepted        boolean     NOT NULL,
    delivery        bytea       NOT NULL
);

CREATE INDEX deliveries_by_partition ON deliveries (contract, dataset, line, partition, submitted_at);
CREATE INDEX deliveries_by_time      ON deliveries (contract, dataset, line, submitted_at);

CREATE TABLE decisions (
    id            bigint      GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    validation_id uuid        NOT NULL REFERENCES deliveries,
    decided_at    timestamptz NOT NULL,
    -- A release that has all the approvals it needs.
    releases      boolean     NOT NULL,
    false_alarm   boolean     NOT NULL,
    decision      bytea       NOT NULL
);

CREATE INDEX decisions_by_validation ON decisions (validation_id);

CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON deliveries FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER immutable BEFORE UPDATE OR DELETE ON decisions  FOR EACH ROW EXECUTE FUNCTION refuse_change();

-- The deliveries that hold their partition now, and wait for a decision.
CREATE TABLE open_holds (
    validation_id uuid PRIMARY KEY REFERENCES deliveries
);
