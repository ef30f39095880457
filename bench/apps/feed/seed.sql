-- Columns are named as resolvers read them, so that a row is read whole with `select *`, as an ORM reads it.
-- workloads/feed.ts has the same counts.
create schema feed;

create table feed.members as
select n as id, 'Member ' || n as name, 'member' || n as handle, format('member%s@example.com', n) as email,
       md5('avatar' || n) as "avatarKey", repeat('Grows vegetables and writes about them. ', 3) as bio,
       'Town ' || n % 40 as location, 'en' as locale, 'Europe/London' as "timeZone", n % 9 = 0 as verified,
       n * 53 % 4000 as followers,
       array(select (n + 97 * f) % 1000 + 1 from generate_series(1, 10) f) as "followedIds",
       '{"digest": "weekly", "mentions": true, "theme": "dark"}'::jsonb as settings,
       timestamptz '2024-01-01Z' + n * interval '7 hours' as "createdAt",
       timestamptz '2025-06-01Z' + n * interval '1 hour' as "seenAt"
from generate_series(1, 1000) n;

-- 60 in each of 200 topics. Every fifth is an event, and an item has the id of its entry.
create table feed.entries as
select n as id, (n - 1) / 60 + 1 as "topicId", (n - 1) % 60 + 1 as position,
       case when n % 5 = 0 then 'Event' else 'Post' end as kind
from generate_series(1, 12000) n;

create table feed.posts as
select id, 'Post' as kind, "topicId", id * 389 % 1000 + 1 as "authorId", id * 17 % 900 as score,
       format('Notes from the allotment, week %s', id) as title, 'allotment-notes-' || id as slug,
       repeat(format('Bed %s was dug, raked and sown before the rain came. ', id), 10) as body,
       (array['en', 'de', 'fr'])[id % 3 + 1] as language, array['garden', 'tag' || id % 31, 'tag' || id % 7] as tags,
       'published' as status, 'public' as visibility, id % 60 = 59 as pinned, false as locked,
       id * 7919 % 50000 as views, id * 13 % 200 as shares, id % 3 as reports, id % 4 + 1 as revision,
       md5('post' || id) as checksum,
       case id % 4
         when 0 then jsonb_build_object('kind', 'Photo', 'url', format('/photos/%s.jpg', id), 'width', 1600, 'height', 900)
         when 1 then jsonb_build_object('kind', 'Link', 'url', 'https://example.com/seeds/' || id, 'title', 'Seed list')
         when 2 then jsonb_build_object('kind', 'Poll', 'options', (
           select jsonb_agg(jsonb_build_object('label', 'Option ' || o, 'votes', id * o % 97) order by o)
           from generate_series(1, 3) o))
       end as attachment,
       timestamptz '2025-01-01Z' + id * interval '20 minutes' as "createdAt",
       timestamptz '2025-01-02Z' + id * interval '20 minutes' as "publishedAt",
       timestamptz '2025-01-03Z' + id * interval '20 minutes' as "updatedAt",
       null::timestamptz as "deletedAt"
from feed.entries where kind = 'Post';

create table feed.events as
select id, 'Event' as kind, "topicId", id * 211 % 1000 + 1 as "hostId", 'Seed swap ' || id as title,
       repeat('Bring what you have saved, and take what you will sow. ', 6) as description,
       'Hall ' || id % 25 as venue, format('%s High Street', id % 300) as address,
       (51 + id % 100 / 100.0)::float8 as latitude, (id % 70 / 100.0)::float8 as longitude,
       80 as seats, id % 77 as booked, false as cancelled,
       timestamptz '2026-01-01Z' + id * interval '1 hour' as "startsAt",
       timestamptz '2026-01-01Z' + (id + 2) * interval '1 hour' as "endsAt"
from feed.entries where kind = 'Event';

-- 2 on each post.
create table feed.comments as
select 2 * id - c as id, id as "postId", (id * 71 + c * 503) % 1000 + 1 as "authorId",
       format('Mine came up after %s days, under fleece.', id % 20 + c + 5) as text, 'visible' as status,
       id * c % 12 as score, "publishedAt" + (c + 1) * interval '1 hour' as "createdAt"
from feed.posts, generate_series(0, 1) c;

-- 20 for each member. Most are on the popular pages, so members' answers differ.
create table feed.likes as
select (m - 1) * 20 + l + 1 as id, m as "memberId",
       60 * (l * l / 8) + 20 + 5 * ((m + l) % 8) + m % 4 + 1 as "postId",
       timestamptz '2025-07-01Z' + (m + l) * interval '1 hour' as "createdAt"
from generate_series(1, 1000) m, generate_series(0, 19) l;

alter table feed.members add primary key (id);
alter table feed.entries add primary key (id);
alter table feed.posts add primary key (id);
alter table feed.events add primary key (id);
alter table feed.comments add primary key (id);
alter table feed.likes add primary key (id);
create index on feed.entries ("topicId", position);
create index on feed.comments ("postId");
create index on feed.likes ("memberId");

-- The guard reads this table. Every user is a member.
create table feed.memberships (id int primary key, active boolean not null);
insert into feed.memberships select n, true from generate_series(1, 1000) n;
