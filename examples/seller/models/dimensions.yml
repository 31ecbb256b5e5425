tables:
  - {name: rpt_pnl_sku_economics, date_column: report_date}
  - {name: rpt_sponsored_products_advertised_product, date_column: report_date}
  - {name: rpt_sponsored_products_targeting, date_column: report_date}
  - {name: rpt_br_detail_page_sales_traffic, date_column: report_date}

# `marketplace` needs no entry: every table has a column of that name.
dimensions:
  - key: seller_id
    display_name: Seller
    description: The account. Each sells one brand.
    category: Account
    # Mapped although the names agree, so that `error_rows` always name the seller.
    table_column_map:
      - {table: rpt_pnl_sku_economics, column: seller_id}
      - {table: rpt_sponsored_products_advertised_product, column: seller_id}
      - {table: rpt_sponsored_products_targeting, column: seller_id}
      - {table: rpt_br_detail_page_sales_traffic, column: seller_id}
  - key: parent_asin
    display_name: Parent ASIN
    description: A family of listings.
    category: Product
    table_column_map:
      - {table: rpt_pnl_sku_economics, column: parent_asin}
      - {table: rpt_br_detail_page_sales_traffic, column: parent_asin}
    enricher: parent_asin
  - key: child_asin
    display_name: Child ASIN
    description: One listing, which several SKUs may share.
    category: Product
    table_column_map:
      - {table: rpt_pnl_sku_economics, column: asin}
      - {table: rpt_sponsored_products_advertised_product, column: advertised_asin}
      - {table: rpt_br_detail_page_sales_traffic, column: child_asin}
  - key: sku
    display_name: SKU
    description: The seller's own code for an item.
    category: Product
    table_column_map:
      - {table: rpt_pnl_sku_economics, column: msku}
      - {table: rpt_sponsored_products_advertised_product, column: advertised_sku}
      - {table: rpt_br_detail_page_sales_traffic, column: sku}
  - key: campaign_type
    display_name: Campaign type
    description: Auto if the marketplace chose where the ad appeared, and otherwise Manual.
    category: Ads
    table_column_map: [{table: rpt_sponsored_products_targeting, column: targeting}]
    classification_formula: >-
      case when targeting in ('close-match', 'loose-match', 'substitutes', 'complements')
           then 'Auto' else 'Manual' end
