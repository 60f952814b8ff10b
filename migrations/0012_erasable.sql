-- A reference's headings are kept apart from its record, since those of a file without a header are cell values.
CREATE TABLE reference_columns (
    file    uuid  PRIMARY KEY REFERENCES reference_versions (file),
    columns bytea NOT NULL
);

-- The deleted files of which a versioned bucket still has a version, because it would not let Sluice remove it.
CREATE TABLE remaining_versions (
    shelf    text NOT NULL,
    file     uuid NOT NULL,
    location text NOT NULL,
    PRIMARY KEY (file, shelf)
);
