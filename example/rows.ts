export interface BrandRow {
  id: number;
  name: string;
}

export interface CategoryRow {
  id: number;
  name: string;
}

export interface PopularityRow {
  /** The product's id. */
  id: number;
  views: number;
  sequence: string;
}

export interface PriceReport {
  products: number;
  lowest: number;
  highest: number;
}

export interface ProductRow {
  id: number;
  categoryId: number;
  brandId: number;
  name: string;
  description: string;
  price: number;
}

export interface ReviewRow {
  id: number;
  productId: number;
  authorId: number;
  rating: number;
  text: string;
}

export interface StockRow {
  productId: number;
  units: number;
}

export interface UserRow {
  id: number;
  name: string;
}

export interface WishlistRow {
  /** The owner's id: each user has one wishlist. */
  id: number;
  productIds: number[];
}
