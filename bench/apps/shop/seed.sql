-- Published figures depend on the size of these rows, so a new workload adds a table and changes none.
-- workloads/dataset.ts has the same counts.
create schema shop;

create table shop.categories (id int primary key, name text not null);
insert into shop.categories select n, 'Aisle ' || n from generate_series(1, 200) n;

create table shop.brands (id int primary key, name text not null);
insert into shop.brands select n, 'Brand ' || n from generate_series(1, 100) n;

create table shop.users (id int primary key, name text not null);
insert into shop.users select n, 'Shopper ' || n from generate_series(1, 1000) n;

-- 50 in each category.
create table shop.products (
  id int primary key,
  category_id int not null references shop.categories,
  brand_id int not null references shop.brands,
  name text not null,
  description text not null,
  price int not null check (price >= 0),
  units int not null
);
insert into shop.products
select n, (n - 1) / 50 + 1, n * 37 % 100 + 1, format('%s %s %s', finish, good, n),
       format('A sturdy %s for the pantry.', good), 199 + n * 7919 % 9800, n * 31 % 120
from generate_series(1, 10000) n,
     split_part('Oak Copper Linen Slate Wicker Enamel Glass', ' ', n % 7 + 1) finish,
     split_part('jar crock basket tin rack scoop board bottle sieve tray', ' ', n % 10 + 1) good;
create index on shop.products (category_id);

-- 3 of each product.
create table shop.reviews (
  id int primary key,
  product_id int not null references shop.products,
  author_id int not null references shop.users,
  rating int not null,
  text text not null
);
insert into shop.reviews
select n, (n - 1) / 3 + 1, n * 389 % 1000 + 1, n % 5 + 1,
       (array['Arrived with a crack in it.', 'Smaller than in the picture.', 'Does the job, and no more.',
              'Well made and easy to clean.', 'So good that I bought another.'])[n % 5 + 1]
from generate_series(1, 30000) n;
create index on shop.reviews (product_id);

-- 10 wishes and 20 purchases for each user. Most are on the popular pages, so users' answers differ.
create table shop.wishes (
  user_id int references shop.users,
  product_id int references shop.products,
  primary key (user_id, product_id)
);
insert into shop.wishes
select u, 50 * w * w + (u - 1) % 50 + 1 from generate_series(1, 1000) u, generate_series(0, 9) w;

create table shop.purchases (
  id int primary key,
  user_id int not null references shop.users,
  product_id int not null references shop.products,
  units int not null,
  paid int not null,
  status text not null
);
insert into shop.purchases
select (u - 1) * 20 + p + 1, u, 50 * (p * p / 8) + (u + 7 * p) % 50 + 1, (u + p) % 4 + 1,
       199 + (u * 131 + p * 977) % 9800, (array['paid', 'shipped', 'delivered'])[(u + p) % 3 + 1]
from generate_series(1, 1000) u, generate_series(0, 19) p;
create index on shop.purchases (user_id);

-- The guard reads this table. Every user is a member.
create table shop.memberships (id int primary key, active boolean not null);
insert into shop.memberships select n, true from generate_series(1, 1000) n;
