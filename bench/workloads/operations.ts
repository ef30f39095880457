import { stripIgnoredCharacters as compact } from 'graphql';
import { PRODUCTS_PER_CATEGORY, createIdRange } from './dataset.ts';
import type { PersonalPage, Write } from './types.ts';

// `price` follows `id` directly, which lets the staleness check find it without parsing the response.
const PRODUCT = 'id price name description brand { id name } reviews { id rating text author { id name } }';

export const PAGE = compact(`query Page($id: ID!) { category(id: $id) { id name products { ${PRODUCT} } } }`);

export const GUARDED_PAGE = compact(
  `query GuardedPage($id: ID!) { department(id: $id) { id name products { ${PRODUCT} } } }`,
);

export const GUARDED_LIST = compact(`query GuardedList($id: ID!) { offers(categoryId: $id) { ${PRODUCT} } }`);

export const PRICE_LIST = compact('query PriceList { priceList(first: 100) { id title amount } }');

/** The page with the viewer's name, and with `selection` added on each product. */
export function createPersonalPage(selection: string): PersonalPage {
  return {
    query: compact(`query PersonalPage($id: ID!) {
      viewer { name }
      category(id: $id) { id name products { ${PRODUCT} ${selection} } }
    }`),
    warmupQuery: compact(`{ viewer { name } product(id: 1) { ${selection} } }`),
  };
}

export const MANY_PAGES = compact(
  `query ManyPages($first: Int!) { categories(first: $first) { id name products { ${PRODUCT} } } }`,
);

export const WISHLIST = compact(`query Wishlist { wishlist { id products { ${PRODUCT} } } }`);

export const STOCK = compact('query Stock($id: ID!) { stock(categoryId: $id) { productId units } }');

export const SET_PRICE: Write = {
  mutation: compact(
    'mutation SetPrice($id: ID!, $price: Int!) { setPrice(id: $id, price: $price) { id price } }',
  ),
  field: 'price',
  getRowIds: (page) =>
    createIdRange(PRODUCTS_PER_CATEGORY).map((row) => (page - 1) * PRODUCTS_PER_CATEGORY + row),
};

export function createProductQuery(alias = 'product'): string {
  return compact(
    `query Product($id: ID!) { ${alias}: product(id: $id) { id price name brand { id name } } }`,
  );
}
