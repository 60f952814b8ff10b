-- Never deleted: while any row is here, a request needs a key.
CREATE TABLE api_keys (
    id            uuid  PRIMARY KEY,
    name          text  NOT NULL,
    secret_digest bytea NOT NULL UNIQUE,
    record        bytea NOT NULL
);

CREATE INDEX api_keys_by_name ON api_keys (name);
CREATE TRIGGER permanent BEFORE DELETE ON api_keys FOR EACH ROW EXECUTE FUNCTION refuse_change();

-- Browsers that have signed in. The key's digest is masked with the cookie, which only the browser has.
CREATE TABLE sessions (
    cookie_digest     bytea       PRIMARY KEY,
    masked_key_digest bytea       NOT NULL,
    expires_at        timestamptz NOT NULL
);
