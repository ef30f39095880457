import { createCopyLoader } from '../copies.ts';
import type { Database } from '../database.ts';
import type { Ids } from '../types.ts';
import type { NamedRow, ProductRow, PurchaseRow, ReviewRow, StockRow, WishlistRow } from './rows.ts';

const PRODUCT_COLUMNS = 'id, category_id as "categoryId", brand_id as "brandId", name, description, price';
const REVIEW_COLUMNS = 'id, product_id as "productId", author_id as "authorId", rating, text';
const PURCHASE_COLUMNS = 'id, user_id as "userId", product_id as "productId", units, paid, status';

export class ShopDb {
  readonly #database: Database;

  constructor(database: Database) {
    this.#database = database;
  }

  getBrandsByIds(ids: Ids): Promise<NamedRow[]> {
    return this.#database.query('select id, name from shop.brands where id = any($1)', [ids]);
  }

  getCategoriesByIds(ids: Ids): Promise<NamedRow[]> {
    return this.#database.query('select id, name from shop.categories where id = any($1)', [ids]);
  }

  getUsersByIds(ids: Ids): Promise<NamedRow[]> {
    return this.#database.query('select id, name from shop.users where id = any($1)', [ids]);
  }

  getProductsByIds(ids: Ids): Promise<ProductRow[]> {
    return this.#database.query(`select ${PRODUCT_COLUMNS} from shop.products where id = any($1)`, [ids]);
  }

  getWishlistsByIds(ids: Ids): Promise<WishlistRow[]> {
    return this.#database.query(
      `select id, array(select product_id from shop.wishes where user_id = users.id order by 1) as "productIds"
       from shop.users where id = any($1)`,
      [ids],
    );
  }

  getProductsByCategoryIds(ids: Ids): Promise<ProductRow[]> {
    const sql = `select ${PRODUCT_COLUMNS} from shop.products where category_id = any($1) order by id`;
    return this.#database.query(sql, [ids]);
  }

  getReviewsByProductIds(ids: Ids): Promise<ReviewRow[]> {
    const sql = `select ${REVIEW_COLUMNS} from shop.reviews where product_id = any($1) order by id desc`;
    return this.#database.query(sql, [ids]);
  }

  getPurchasesByUserIds(ids: Ids): Promise<PurchaseRow[]> {
    const sql = `select ${PURCHASE_COLUMNS} from shop.purchases where user_id = any($1) order by id desc`;
    return this.#database.query(sql, [ids]);
  }

  listCategories(limit: number): Promise<NamedRow[]> {
    return this.#database.query('select id, name from shop.categories order by id limit $1', [limit]);
  }

  getStock(categoryId: number): Promise<StockRow[]> {
    const sql = 'select id as "productId", units from shop.products where category_id = $1 order by id';
    return this.#database.query(sql, [categoryId]);
  }

  listProducts(limit: number): Promise<ProductRow[]> {
    return this.#database.query(`select ${PRODUCT_COLUMNS} from shop.products order by id limit $1`, [limit]);
  }

  async isMember(userId: number): Promise<boolean> {
    const sql = 'select 1 from shop.memberships where id = $1 and active';
    return (await this.#database.query(sql, [userId])).length > 0;
  }

  async setPrice(id: number, price: number): Promise<ProductRow | null> {
    const sql = `update shop.products set price = $2 where id = $1 returning ${PRODUCT_COLUMNS}`;
    const [product] = await this.#database.query<ProductRow>(sql, [id, price]);
    return product ?? null;
  }
}

/** Serves unbounded copies of the rows that a category page reads. */
export class CopiedShopDb extends ShopDb {
  override getBrandsByIds = createCopyLoader((ids) => super.getBrandsByIds(ids), ['id']);
  override getCategoriesByIds = createCopyLoader((ids) => super.getCategoriesByIds(ids), ['id']);
  override getUsersByIds = createCopyLoader((ids) => super.getUsersByIds(ids), ['id']);
  override getProductsByCategoryIds = createCopyLoader(
    (ids) => super.getProductsByCategoryIds(ids),
    ['id', 'categoryId', 'brandId'],
  );
  override getReviewsByProductIds = createCopyLoader(
    (ids) => super.getReviewsByProductIds(ids),
    ['id', 'productId', 'authorId'],
  );
}
