schema:
  - schema/larder.graphql
  - schema/shop.graphql
generates:
  example/generated/resolvers.ts:
    plugins:
      - typescript
      - typescript-resolvers
    config: &config
      useTypeImports: true
      enumsAsTypes: true
      contextType: ../context.ts#Context
      mappers: &mappers
        Brand: ../rows.ts#BrandRow
        Category: ../rows.ts#CategoryRow
        Department: ../rows.ts#CategoryRow
        Product: ../rows.ts#ProductRow
        Review: ../rows.ts#ReviewRow
        StockLevel: ../rows.ts#StockRow
        User: ../rows.ts#UserRow
        Wishlist: ../rows.ts#WishlistRow
  example/generated/strategies.ts:
    schema: example/strategies/schema.graphql
    plugins:
      - typescript
      - typescript-resolvers
    config:
      <<: *config
      contextType: ../strategies/larder.ts#FullContext
      mappers:
        <<: *mappers
        Popularity: ../rows.ts#PopularityRow
