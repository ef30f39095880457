import type { Database } from './database.ts';
import type {
  BrandRow,
  CategoryRow,
  PopularityRow,
  PriceReport,
  ProductRow,
  ReviewRow,
  StockRow,
  UserRow,
  WishlistRow,
} from './rows.ts';

type Ids = readonly number[];

const PRODUCT_COLUMNS = 'id, category_id as "categoryId", brand_id as "brandId", name, description, price';
const REVIEW_COLUMNS = 'id, product_id as "productId", author_id as "authorId", rating, text';

/** Every SQL statement the shop runs. This class is independent of the cache. */
export class Shop {
  readonly #db: Database;

  constructor(database: Database) {
    this.#db = database;
  }

  getBrandsByIds(ids: Ids): Promise<BrandRow[]> {
    return this.#db.query('select id, name from shop.brands where id = any($1)', [ids]);
  }

  getCategoriesByIds(ids: Ids): Promise<CategoryRow[]> {
    return this.#db.query('select id, name from shop.categories where id = any($1)', [ids]);
  }

  getProductsByIds(ids: Ids): Promise<ProductRow[]> {
    return this.#db.query(`select ${PRODUCT_COLUMNS} from shop.products where id = any($1)`, [ids]);
  }

  getProductsByCategoryIds(ids: Ids): Promise<ProductRow[]> {
    return this.#db.query(
      `select ${PRODUCT_COLUMNS} from shop.products where category_id = any($1) order by id`,
      [ids],
    );
  }

  getReviewsByProductIds(ids: Ids): Promise<ReviewRow[]> {
    return this.#db.query(
      `select ${REVIEW_COLUMNS} from shop.reviews where product_id = any($1) order by id desc`,
      [ids],
    );
  }

  getUsersByIds(ids: Ids): Promise<UserRow[]> {
    return this.#db.query('select id, name from shop.users where id = any($1)', [ids]);
  }

  getWishlistsByIds(ids: Ids): Promise<WishlistRow[]> {
    return this.#db.query(
      `select id, array(select product_id from shop.wishes where user_id = users.id order by 1) as "productIds"
       from shop.users where id = any($1)`,
      [ids],
    );
  }

  /** A product that no one has viewed has a row too, so that its first view has something to add to. */
  getPopularityByIds(ids: Ids): Promise<PopularityRow[]> {
    return this.#db.query(
      `select id, coalesce(views, 0) as views, coalesce(sequence, 0)::text as sequence
       from shop.products left join shop.popularity using (id) where id = any($1)`,
      [ids],
    );
  }

  listCategories(limit: number): Promise<CategoryRow[]> {
    return this.#db.query('select id, name from shop.categories order by id limit $1', [limit]);
  }

  searchProducts(text: string, limit: number): Promise<ProductRow[]> {
    return this.#db.query(
      `select ${PRODUCT_COLUMNS} from shop.products where strpos(lower(name), lower($1)) > 0 order by price, id limit $2`,
      [text, limit],
    );
  }

  listBestRated(): Promise<ProductRow[]> {
    return this.#db.query(
      `select ${PRODUCT_COLUMNS} from shop.products
       join (select product_id as id, avg(rating) as rating from shop.reviews group by 1) ratings using (id)
       order by rating desc, id limit 5`,
    );
  }

  async getPriceReport(): Promise<PriceReport> {
    const [report] = await this.#db.query<PriceReport>(
      'select count(*)::int as products, min(price) as lowest, max(price) as highest from shop.products',
    );
    return report!;
  }

  getStock(categoryId: number): Promise<StockRow[]> {
    return this.#db.query(
      'select id as "productId", units from shop.products where category_id = $1 order by id',
      [categoryId],
    );
  }

  async setPrice(id: number, price: number): Promise<ProductRow | null> {
    const [product] = await this.#db.query<ProductRow>(
      `update shop.products set price = $2 where id = $1 returning ${PRODUCT_COLUMNS}`,
      [id, price],
    );
    return product ?? null;
  }

  /** Reduces every price in the first category by 10%. */
  async startSale(): Promise<{ reduced: number }> {
    const reduced = await this.#db.query(
      'update shop.products set price = price * 9 / 10 where category_id = 1 returning id',
    );
    return { reduced: reduced.length };
  }

  async renameProduct(id: number, name: string): Promise<ProductRow | null> {
    const [product] = await this.#db.query<ProductRow>(
      `update shop.products set name = $2 where id = $1 returning ${PRODUCT_COLUMNS}`,
      [id, name],
    );
    return product ?? null;
  }

  /** Idempotent: a write is applied only if the row's sequence number is lower than the write's. */
  async addViews(batch: readonly { id: string; views: number; sequence: number }[]): Promise<void> {
    await this.#db.query(
      `insert into shop.popularity as stored
       select batch.* from unnest($1::int[], $2::int[], $3::bigint[]) batch (id, views, sequence)
       join shop.products using (id) order by id
       on conflict (id) do update set views = stored.views + excluded.views, sequence = excluded.sequence
       where stored.sequence < excluded.sequence`,
      [batch.map(({ id }) => id), batch.map(({ views }) => views), batch.map(({ sequence }) => sequence)],
    );
  }

  /** Null if there is no such product or author. */
  async addReview({ productId, authorId, rating, text }: Omit<ReviewRow, 'id'>): Promise<ReviewRow | null> {
    const [review] = await this.#db.query<ReviewRow>(
      `insert into shop.reviews (product_id, author_id, rating, text)
       select p.id, u.id, $3, $4 from shop.products p, shop.users u where p.id = $1 and u.id = $2
       returning ${REVIEW_COLUMNS}`,
      [productId, authorId, rating, text],
    );
    return review ?? null;
  }

  /** False if the author wrote no such review. */
  async deleteReview(id: number, authorId: number): Promise<boolean> {
    const deleted = await this.#db.query(
      'delete from shop.reviews where id = $1 and author_id = $2 returning id',
      [id, authorId],
    );
    return deleted.length > 0;
  }

  async addWish(userId: number, productId: number): Promise<void> {
    await this.#db.query(
      `insert into shop.wishes
       select u.id, p.id from shop.users u, shop.products p where u.id = $1 and p.id = $2
       on conflict do nothing`,
      [userId, productId],
    );
  }

  async removeWish(userId: number, productId: number): Promise<void> {
    await this.#db.query('delete from shop.wishes where user_id = $1 and product_id = $2', [
      userId,
      productId,
    ]);
  }
}
