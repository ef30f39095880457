-- 200 categories of 50 products, 3 reviews of each, 100 brands, and 1,000 users with 10 wishes each.
-- Every value is a function of its row's number, so all databases start with the same data.
do $$
declare
  finishes text[] := array['Oak', 'Copper', 'Linen', 'Slate', 'Wicker', 'Enamel', 'Glass'];
  goods text[] := array['jar', 'crock', 'basket', 'tin', 'rack', 'scoop', 'board', 'bottle', 'sieve', 'tray'];
  verdicts text[] := array[
    'Arrived with a crack in it.', 'Smaller than in the picture.', 'Does the job, and no more.',
    'Well made and easy to clean.', 'So good that I bought another.'
  ];
begin
  -- Instances that start together are serialized here. The block is one transaction, so the second finds
  -- either a complete shop or none.
  perform pg_advisory_xact_lock(hashtext('graphql-larder example'));
  if exists (select from pg_namespace where nspname = 'shop') then
    return;
  end if;

  create schema shop;
  create table shop.categories (id serial primary key, name text not null);
  create table shop.brands (id serial primary key, name text not null);
  create table shop.users (id serial primary key, name text not null);
  create table shop.products (
    id serial primary key,
    category_id int not null references shop.categories,
    brand_id int not null references shop.brands,
    name text not null,
    description text not null,
    price int not null check (price >= 0),
    units int not null
  );
  create table shop.reviews (
    id serial primary key,
    product_id int not null references shop.products,
    author_id int not null references shop.users,
    rating int not null check (rating between 1 and 5),
    text text not null
  );
  create table shop.wishes (
    user_id int references shop.users,
    product_id int references shop.products,
    primary key (user_id, product_id)
  );
  create table shop.popularity (
    id int primary key references shop.products on delete cascade,
    views int not null,
    -- The number of the last write that was applied, which identifies write-behind's retries.
    sequence bigint not null default 0
  );

  insert into shop.categories (name) select 'Aisle ' || n from generate_series(1, 200) n;
  insert into shop.brands (name) select 'Brand ' || n from generate_series(1, 100) n;
  insert into shop.users (name) select 'Shopper ' || n from generate_series(1, 1000) n;

  insert into shop.products (category_id, brand_id, name, description, price, units)
  select (n - 1) / 50 + 1, n * 37 % 100 + 1,
         format('%s %s %s', finishes[n % 7 + 1], goods[n % 10 + 1], n),
         format('A sturdy %s for the pantry.', goods[n % 10 + 1]),
         199 + n * 7919 % 9800, n * 31 % 120
  from generate_series(1, 10000) n;

  insert into shop.reviews (product_id, author_id, rating, text)
  select (n - 1) / 3 + 1, n * 389 % 1000 + 1, n % 5 + 1, verdicts[n % 5 + 1]
  from generate_series(1, 30000) n;

  -- The squares put most wishes in the first few categories, where a visitor will come across them.
  insert into shop.wishes
  select u, 50 * w * w + (u - 1) % 50 + 1 from generate_series(1, 1000) u, generate_series(0, 9) w;

  create index on shop.products (category_id);
  create index on shop.reviews (product_id);
  analyze shop.categories, shop.brands, shop.users, shop.products, shop.reviews, shop.wishes;
end
$$
