// The main workloads on the second app, which shows whether a gain on the shop holds for another shape.

import { stripIgnoredCharacters as compact } from 'graphql';
import { FLOORS, SERVERS, SERVERS_FOR_MISSES } from './contender-groups.ts';
import { createIdRange } from './dataset.ts';
import { createColdTraffic, createPersonalTraffic, createZipfTraffic } from './reads.ts';
import type { PersonalPage, Workload, Write } from './types.ts';
import { createMixedWorkload } from './writes.ts';

// The first two are the shape of the feed's seed.sql.
const ENTRIES_PER_TOPIC = 60;
const ENTRIES_PER_EVENT = 5;
const PAGE_SIZE = 40;

const PAGE = compact(`query Feed($id: ID!) { ${createFeedSelection()} }`);

const GUARDED_PAGE = compact(
  `query GuardedFeed($id: ID!) { topic(id: $id) { id ${createFeedSelection('', '')} } }`,
);

const PERSONAL_PAGE: PersonalPage = {
  query: compact(`query PersonalFeed($id: ID!) {
    viewer { name }
    ${createFeedSelection('viewerHasLiked author { viewerFollows }')}
  }`),
  warmupQuery: compact(`{
    viewer { name }
    feed(topicId: 1, first: 2) { edges { node { ... on Post { viewerHasLiked } } } }
  }`),
};

const SET_SCORE: Write = {
  mutation: compact(
    'mutation SetScore($id: ID!, $score: Int!) { setScore(id: $id, score: $score) { id score } }',
  ),
  field: 'score',
  getRowIds: (topic) =>
    createIdRange(PAGE_SIZE)
      .map((index) => topic * ENTRIES_PER_TOPIC + 1 - index)
      .filter((id) => id % ENTRIES_PER_EVENT !== 0),
};

export const feedWorkloads: Workload[] = [
  {
    kind: 'server',
    name: 'page',
    description: 'a warm feed of 40 posts and events, Zipf over 200',
    contenders: [...SERVERS, ...FLOORS],
    closestPeers: ['yoga-cache-memory', 'yoga-jit-memory'],
    createTraffic: () => createZipfTraffic(PAGE),
  },
  {
    kind: 'server',
    name: 'personal',
    description: 'the feed with viewer, viewerHasLiked and viewerFollows, 1,000 users',
    contenders: [...SERVERS_FOR_MISSES, 'mercurius-plain'],
    closestPeers: ['mercurius-memory'],
    createTraffic: () => createPersonalTraffic(PERSONAL_PAGE),
  },
  {
    kind: 'server',
    name: 'guarded',
    description: 'the feed behind a membership check, 1,000 users',
    contenders: SERVERS,
    closestPeers: ['yoga-cache-memory', 'mercurius-memory'],
    createTraffic: () => createPersonalTraffic({ query: GUARDED_PAGE }),
    config: { guarded: true },
  },
  {
    kind: 'server',
    name: 'mixed',
    description: 'the feed, with 5% score changes on the hot pages',
    contenders: [...SERVERS_FOR_MISSES, 'mercurius-plain'],
    closestPeers: ['yoga-jit-memory', 'mercurius-memory'],
    ...createMixedWorkload(PAGE, SET_SCORE, 0.05),
  },
  {
    kind: 'server',
    name: 'cold',
    description: 'the feed, where every request misses everything',
    contenders: SERVERS_FOR_MISSES,
    closestPeers: ['plain', 'mercurius-plain'],
    createTraffic: () => createColdTraffic(PAGE),
    config: { copies: true },
  },
];

function createFeedSelection(extraSelection = '', topicArgument = 'topicId: $id'): string {
  const member = 'id name handle avatar(size: 64) verified';
  return `feed(${topicArgument} first: ${PAGE_SIZE}) {
    edges {
      cursor
      node {
        __typename
        ... on Post {
          id score title url excerpt language tags pinned views shares publishedAt
          attachment {
            __typename
            ... on Photo { url width height }
            ... on Link { url title }
            ... on Poll { options { label votes } }
          }
          author { ${member} }
          comments { id text author { id name } }
          ${extraSelection}
        }
        ... on Event { id title venue startsAt seatsLeft host { ${member} } }
      }
    }
    pageInfo { hasNextPage endCursor }
  }`;
}
