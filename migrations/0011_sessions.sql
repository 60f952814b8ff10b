-- Browsers that have signed in. The key's digest is masked with the cookie, which only the browser has.
CREATE TABLE sessions (
    cookie_digest     bytea       PRIMARY KEY,
    masked_key_digest bytea       NOT NULL,
    expires_at        timestamptz NOT NULL
);
