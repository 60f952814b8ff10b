-- The newest reports that have one of the keys $1.
--
-- $2 is the earliest time, $3 and $4 are the time and id of the last report wanted, and $5 is how many.
--
-- There may be thousands of keys. One probe each finds those that can reach the page, and only those are scanned.
WITH entries AS NOT MATERIALIZED (
    SELECT * FROM check_result_index
    WHERE submitted_at >= coalesce($2::timestamptz, '-infinity')
      AND (submitted_at, validation_id) <= (coalesce($3::timestamptz, 'infinity'), $4::uuid)
), leading_keys AS (
    SELECT wanted.key
    FROM unnest($1::bigint[]) AS wanted (key), LATERAL (
        SELECT submitted_at, validation_id FROM entries WHERE key = wanted.key
        ORDER BY submitted_at DESC, validation_id DESC LIMIT 1
    ) AS newest
    ORDER BY newest.submitted_at DESC, newest.validation_id DESC
    -- A report is under at most four of the keys, one for each status.
    LIMIT 4 * $5::bigint
)
SELECT newest.validation_id AS "id!"
FROM leading_keys, LATERAL (
    SELECT submitted_at, validation_id FROM entries WHERE key = leading_keys.key
    ORDER BY submitted_at DESC, validation_id DESC LIMIT $5
) AS newest
GROUP BY newest.submitted_at, newest.validation_id
ORDER BY newest.submitted_at DESC, newest.validation_id DESC
LIMIT $5
