CREATE TABLE webhooks (
    id          uuid  PRIMARY KEY,
    contract    text,
    webhook     bytea NOT NULL,
    -- Its whole URL and its secrets, which no answer shows again.
    address     bytea NOT NULL,
    disabled_at timestamptz
);

-- A row is written in the transaction of what it tells, and sent at least once.
CREATE TABLE webhook_messages (
    id              uuid        PRIMARY KEY,
    webhook_id      uuid        NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event           text        NOT NULL,
    validation_id   uuid,
    body            bytea       NOT NULL,
    state           text        NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'delivered', 'failed')),
    created_at      timestamptz NOT NULL DEFAULT now(),
    -- Also the lease of an attempt that is under way.
    next_attempt_at timestamptz DEFAULT now() CHECK ((next_attempt_at IS NULL) = (state <> 'pending')),
    attempts        integer     NOT NULL DEFAULT 0,
    last_attempt_at timestamptz,
    last_status     integer,
    last_error      text,
    -- What is left of the body without its cell values, if it has any.
    discreet_body   bytea
);

CREATE INDEX webhook_messages_by_webhook ON webhook_messages (webhook_id, id);
CREATE INDEX webhook_messages_to_send    ON webhook_messages (next_attempt_at) WHERE state = 'pending';
CREATE INDEX webhook_messages_sent       ON webhook_messages (created_at) WHERE state <> 'pending';
CREATE INDEX webhook_messages_to_erase   ON webhook_messages (validation_id) WHERE discreet_body IS NOT NULL;
