-- Documents are bytea, not jsonb: they keep their exact bytes, and may hold a NUL.

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'this row of % is on record and cannot be changed', TG_TABLE_NAME;
END
$$;

CREATE TABLE contracts (
    id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE TABLE contract_versions (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    contract_id bigint NOT NULL REFERENCES contracts,
    version     text   NOT NULL,
    digest      text   NOT NULL,
    source      bytea  NOT NULL,
    summary     bytea  NOT NULL,
    UNIQUE (contract_id, version)
);

CREATE TRIGGER immutable
    BEFORE UPDATE OR DELETE ON contract_versions
    FOR EACH ROW EXECUTE FUNCTION refuse_change();
