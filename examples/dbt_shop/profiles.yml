shop:
  target: dev
  outputs:
    dev: &dev
      type: postgres
      host: "{{ env_var('SHOP_HOST', 'localhost') }}"
      port: "{{ env_var('SHOP_PORT', '5432') | as_number }}"
      user: "{{ env_var('SHOP_USER', 'postgres') }}"
      password: "{{ env_var('DBT_ENV_SECRET_SHOP_PASSWORD') }}"
      dbname: "{{ env_var('SHOP_DATABASE', 'postgres') }}"
      schema: shop
      search_path: public, raw
      threads: 2
    prod:
      <<: *dev
      schema: analytics
