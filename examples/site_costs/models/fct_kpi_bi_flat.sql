{{ kpi_columns(ref('fct_kpi_values')) }}
