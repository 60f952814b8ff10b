-- The deliveries of one partition.
--
-- While the statistics say that a feed is small, the planner is as likely to pick `deliveries_by_time`, and then reads
-- the whole feed. Only `deliveries_by_partition` gives this order without sorting.
CREATE FUNCTION partition_deliveries(of_contract text, of_dataset text, of_line text, name text)
RETURNS SETOF deliveries LANGUAGE plpgsql STABLE
SET enable_sort = off SET plan_cache_mode = force_generic_plan SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM deliveries
    WHERE (contract, dataset, line) = (of_contract, of_dataset, of_line) AND partition BETWEEN name AND name
    ORDER BY partition;
END
$$;
