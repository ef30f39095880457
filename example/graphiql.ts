import { readFileSync } from 'node:fs';
import { renderGraphiQL } from '@graphql-yoga/render-graphiql';
import { DEMO_USER_HEADER } from './viewer.ts';

const TOUR = readFileSync(new URL('tour.graphql', import.meta.url), 'utf8');
const HEADERS = JSON.stringify({ [DEMO_USER_HEADER]: '1' });

/** Yoga's options for a GraphiQL that opens on the tour. */
export const GRAPHIQL = {
  // Served from the package rather than a CDN, so that it opens offline too.
  renderGraphiQL,
  graphiql: {
    title: 'graphql-larder shop',
    headers: HEADERS,
    // After a reload GraphiQL looks for the tab that holds these two. With only the default options, it opens an empty one.
    query: TOUR,
    initialHeaders: HEADERS,
  },
};
