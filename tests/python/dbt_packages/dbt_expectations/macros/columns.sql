{% test expect_column_to_exist(model, column_name, column_index=none) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(column_name in (names[column_index - 1 : column_index] if column_index else names)) }}
{% endtest %}

{% test expect_table_columns_to_match_ordered_list(model, column_list) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(names == column_list | map("lower") | list) }}
{% endtest %}

{% test expect_table_columns_to_match_set(model, column_list) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(names | sort == column_list | map("lower") | sort) }}
{% endtest %}

{% test expect_table_columns_to_contain_set(model, column_list) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(not column_list | map("lower") | reject("in", names) | list) }}
{% endtest %}

{% test expect_table_columns_to_not_contain_set(model, column_list) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(not column_list | map("lower") | select("in", names) | list) }}
{% endtest %}

{% test expect_table_column_count_to_equal(model, value) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(names | length == value) }}
{% endtest %}

{% test expect_table_column_count_to_be_between(model, min_value, max_value) %}
    {% set names = dbt_expectations.column_names(model) %}
    {{ dbt_expectations.unless(min_value <= names | length <= max_value) }}
{% endtest %}

{% test expect_column_values_to_be_of_type(model, column_name, column_type) %}
    select 1 from (describe select {{ column_name }} from {{ model }}) where column_type <> upper('{{ column_type }}')
{% endtest %}
