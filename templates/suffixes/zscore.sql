{% set meaning = "deviations from the mean of the 28 days before" %}
{% set format = "{value:+,.2f}" %}
{% set n = 28 %}
{% include "suffixes/zscore_Nd.sql" %}
