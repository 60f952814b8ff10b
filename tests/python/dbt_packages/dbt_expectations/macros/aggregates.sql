{% test expect_column_min_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}min({{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_max_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}max({{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_sum_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}sum({{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_mean_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}avg({{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_median_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}median({{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_stdev_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}stddev({{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_unique_value_count_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}count(distinct {{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_proportion_of_unique_values_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}coalesce(count(distinct {{ column_name }}) / nullif(count({{ column_name }}), 0), 1){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_quantile_values_to_be_between(
    model, column_name, quantile, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set figure %}percentile_cont({{ quantile }}) within group (order by {{ column_name }}){% endset %}
    {% set condition = dbt_expectations.within(figure, min_value, max_value, strictly) %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_table_row_count_to_be_between(
    model, min_value=none, max_value=none, strictly=false, group_by=none, row_condition=none
) %}
    {% set condition %}{{ dbt_expectations.within("count(*)", min_value, max_value, strictly) }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_table_row_count_to_equal(model, value, group_by=none, row_condition=none) %}
    {% set condition %}count(*) = {{ value }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_multicolumn_sum_to_equal(model, column_list, sum_total, group_by=none, row_condition=none) %}
    {% set condition %}sum({{ column_list | join(") + sum(") }}) = {{ sum_total }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expression_is_true(model, expression, group_by_columns=none, row_condition=none) %}
    {{ dbt_expectations.breaking(model, expression, row_condition, group_by_columns) }}
{% endtest %}

{% test equal_expression(model, expression, compare_expression, tolerance=0, tolerance_percent=none) %}
    select 1 from (select {{ expression }} as own, {{ compare_expression }} as other from {{ model }})
    where abs(coalesce(own, 0) - coalesce(other, 0)) {{ "/ own" if tolerance_percent }} > {{ tolerance_percent or tolerance }}
{% endtest %}

{% test expect_column_distinct_count_to_equal(model, column_name, value, group_by=none, row_condition=none) %}
    {% set condition %}count(distinct {{ column_name }}) = {{ value }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_distinct_count_to_be_greater_than(model, column_name, value, group_by=none, row_condition=none) %}
    {% set condition %}count(distinct {{ column_name }}) > {{ value }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_distinct_count_to_be_less_than(model, column_name, value, group_by=none, row_condition=none) %}
    {% set condition %}count(distinct {{ column_name }}) < {{ value }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition, group_by) }}
{% endtest %}

{% test expect_column_distinct_values_to_be_in_set(
    model, column_name, value_set, quote_values=true, row_condition=none
) %}
    select 1 from (select distinct {{ column_name }} as present from {{ dbt_expectations.picked(model, row_condition) }})
    left join {{ dbt_expectations.members(value_set, quote_values) }} on present = member
    where member is null
{% endtest %}

{% test expect_column_distinct_values_to_contain_set(
    model, column_name, value_set, quote_values=true, row_condition=none
) %}
    select 1 from (select distinct {{ column_name }} as present from {{ dbt_expectations.picked(model, row_condition) }})
    right join {{ dbt_expectations.members(value_set, quote_values) }} on present = member
    where present is null
{% endtest %}

{% test expect_column_distinct_values_to_equal_set(
    model, column_name, value_set, quote_values=true, row_condition=none
) %}
    select 1 from (select distinct {{ column_name }} as present from {{ dbt_expectations.picked(model, row_condition) }})
    full join {{ dbt_expectations.members(value_set, quote_values) }} on present = member
    where member is null or present is null
{% endtest %}

{% test expect_column_most_common_value_to_be_in_set(model, column_name, value_set, top_n, quote_values=true) %}
    select 1
    from (
        select {{ column_name }} as present from {{ model }} group by 1
        qualify row_number() over (order by count(*) desc) = {{ top_n }}
    )
    where present not in {{ dbt_expectations.members(value_set, quote_values) }}
{% endtest %}

{% test expect_column_values_to_have_consistent_casing(model, column_name, display_inconsistent_columns=false) %}
    select 1 from (select distinct {{ column_name }} as spelling from {{ model }})
    {% if display_inconsistent_columns %}
        group by lower(spelling) having count(spelling) > 1
    {% else %}
        having count(*) <> count(distinct lower(spelling))
    {% endif %}
{% endtest %}

{% test expect_column_values_to_be_within_n_stdevs(model, column_name, group_by=none, sigma_threshold=3) %}
    with totals as (select sum({{ column_name }}) as total from {{ model }} {{ dbt_utils.grouping(group_by) }})
    select 1 from totals, (select avg(total) as mean, nullif(stddev(total), 0) as deviation from totals)
    where abs(total - mean) / deviation > {{ sigma_threshold }}
{% endtest %}
