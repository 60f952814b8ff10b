{% test expect_column_values_to_be_null(model, column_name, row_condition=none) %}
    {% set condition %}{{ column_name }} is null{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_not_be_null(model, column_name, row_condition=none) %}
    {% set condition %}{{ column_name }} is not null{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_be_unique(model, column_name, row_condition=none) %}
    select 1 from {{ dbt_expectations.picked(model, row_condition) }}
    group by {{ column_name }} having count({{ column_name }}) > 1
{% endtest %}

{% test expect_column_values_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, row_condition=none
) %}
    {% set condition %}{{ dbt_expectations.within(column_name, min_value, max_value, strictly) }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_value_lengths_to_be_between(
    model, column_name, min_value=none, max_value=none, strictly=false, row_condition=none
) %}
    {% set condition %}
        {{ dbt_expectations.within("length(" ~ column_name ~ ")", min_value, max_value, strictly) }}
    {% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_value_lengths_to_equal(model, column_name, value, row_condition=none) %}
    {% set condition %}length({{ column_name }}) = {{ value }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_pair_values_to_be_equal(model, column_A, column_B, row_condition=none) %}
    {% set condition %}{{ column_A }} = {{ column_B }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_pair_values_A_to_be_greater_than_B(
    model, column_A, column_B, or_equal=false, row_condition=none
) %}
    {% set condition %}{{ column_A }} {{ ">=" if or_equal else ">" }} {{ column_B }}{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_pair_values_to_be_in_set(model, column_A, column_B, value_pairs_set, row_condition=none) %}
    {% set condition %}
        false {% for a, b in value_pairs_set %} or {{ column_A }} = {{ a }} and {{ column_B }} = {{ b }} {% endfor %}
    {% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_compound_columns_to_be_unique(
    model, column_list, ignore_row_if="all_values_are_missing", row_condition=none
) %}
    select 1 from {{ dbt_expectations.picked(model, row_condition) }}
    where {{ dbt_expectations.not_ignored(column_list, ignore_row_if) }}
    {{ dbt_utils.grouping(column_list) }} having count(*) > 1
{% endtest %}

{% test expect_select_column_values_to_be_unique_within_record(
    model, column_list, ignore_row_if="all_values_are_missing", row_condition=none
) %}
    select 1 from {{ dbt_expectations.picked(model, row_condition) }}
    where {{ dbt_expectations.not_ignored(column_list, ignore_row_if) }}
        and list_unique([{{ column_list | join(", ") }}]) < {{ column_list | length }}
{% endtest %}

{% test expect_column_values_to_be_in_set(model, column_name, value_set, quote_values=true, row_condition=none) %}
    select 1 from {{ dbt_expectations.picked(model, row_condition) }}
    anti join {{ dbt_expectations.members(value_set, quote_values) }} on {{ column_name }} = member
{% endtest %}

{% test expect_column_values_to_not_be_in_set(model, column_name, value_set, quote_values=true, row_condition=none) %}
    select 1 from {{ dbt_expectations.picked(model, row_condition) }}
    semi join {{ dbt_expectations.members(value_set, quote_values) }} on {{ column_name }} = member
{% endtest %}

{% test expect_column_values_to_match_regex(model, column_name, regex, flags="", row_condition=none) %}
    {% set condition %}regexp_matches({{ column_name }}, '{{ regex }}', '{{ flags }}'){% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_match_regex_list(model, column_name, regex_list, match_on="any", row_condition=none) %}
    {% set condition %}
        {{ dbt_expectations.each("regexp_matches(" ~ column_name ~ ", '@')", regex_list, match_on) }}
    {% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_match_like_pattern(model, column_name, like_pattern, row_condition=none) %}
    {% set condition %}{{ column_name }} like '{{ like_pattern }}'{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_match_like_pattern_list(
    model, column_name, like_pattern_list, match_on="any", row_condition=none
) %}
    {% set condition %}
        {{ dbt_expectations.each(column_name ~ " like '@'", like_pattern_list, match_on) }}
    {% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_not_match_regex(model, column_name, regex, flags="", row_condition=none) %}
    {% set condition %}not regexp_matches({{ column_name }}, '{{ regex }}', '{{ flags }}'){% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_not_match_regex_list(
    model, column_name, regex_list, match_on="any", row_condition=none
) %}
    {% set condition %}
        {{ dbt_expectations.each("not regexp_matches(" ~ column_name ~ ", '@')", regex_list, match_on) }}
    {% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_not_match_like_pattern(model, column_name, like_pattern, row_condition=none) %}
    {% set condition %}{{ column_name }} not like '{{ like_pattern }}'{% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}

{% test expect_column_values_to_not_match_like_pattern_list(
    model, column_name, like_pattern_list, match_on="any", row_condition=none
) %}
    {% set condition %}
        {{ dbt_expectations.each(column_name ~ " not like '@'", like_pattern_list, match_on) }}
    {% endset %}
    {{ dbt_expectations.breaking(model, condition, row_condition) }}
{% endtest %}
