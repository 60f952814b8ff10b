-- Never deleted: while any row is here, a request needs a key.
CREATE TABLE api_keys (
    id            uuid  PRIMARY KEY,
    name          text  NOT NULL,
    secret_digest bytea NOT NULL UNIQUE,
    record        bytea NOT NULL
);

CREATE INDEX api_keys_by_name ON api_keys (name);
CREATE TRIGGER permanent BEFORE DELETE ON api_keys FOR EACH ROW EXECUTE FUNCTION refuse_change();

-- Contracts take turns: a job's turn comes after its contract's last, and not before the queue's first.
ALTER TABLE jobs
    ADD COLUMN contract text   NOT NULL DEFAULT '',
    ADD COLUMN turn     bigint NOT NULL DEFAULT 0;

-- What is left of the body without its cell values, if it has any.
ALTER TABLE webhook_messages ADD COLUMN discreet_body bytea;
CREATE INDEX webhook_messages_with_values ON webhook_messages (validation_id) WHERE discreet_body IS NOT NULL;
