// The shape of the shop's seed.sql. The feed has as many pages and users.

export const PAGE_COUNT = 200;
export const PRODUCTS_PER_CATEGORY = 50;
export const PRODUCT_COUNT = PAGE_COUNT * PRODUCTS_PER_CATEGORY;
export const USER_COUNT = 1000;

/** From 1 to `count`, like the seeded ids. */
export function createIdRange(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index + 1);
}
