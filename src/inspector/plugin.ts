import { inspect } from 'node:util';
import type { GraphQLSchema } from 'graphql';
import type { FetchAPI, Plugin } from 'graphql-yoga';
import { EXPLAIN } from '../graphql/execute-operation.ts';
import { getCore } from '../larder/larder.ts';
import type { Larder } from '../larder/larder.ts';
import { createConfigError, LarderError, toError } from '../utils/errors.ts';
import { isObject } from '../utils/objects.ts';
import { noop } from '../utils/promises.ts';
import { validateFunction, validateOptionNames } from '../utils/validation.ts';
import { isCrossOrigin, setSecurityHeaders } from './cross-origin.ts';
import { DOCUMENT, DOCUMENT_HEADERS } from './document.ts';
import { ACTION_HEADER } from './protocol.ts';
import type { InspectorState } from './protocol.ts';
import { purgeTags } from './purge.ts';
import { EventRecorder } from './recorder.ts';
import { createStarterQuery } from './starter-query.ts';

export interface InspectorOptions {
  /** Called for each inspector request. Only a result of `true` grants access. */
  readonly authorize: (request: Request) => boolean | Promise<boolean>;
  /** The URL path of the page. Defaults to `/larder`. */
  readonly path?: string;
}

type InspectedLarder = Pick<Larder, 'on' | 'stats' | 'invalidate' | 'close'>;
type ResponseArgs = ConstructorParameters<FetchAPI['Response']>;

const INSPECTED = Symbol('larder.inspected');

interface InspectorFlags {
  [INSPECTED]?: true;
  [EXPLAIN]?: true;
}

/** Serves a page that shows the activity of `larder`, for requests that `authorize` accepts. */
export function useInspector(larder: InspectedLarder, options: InspectorOptions): Plugin {
  const { authorize, path } = validateOptions(options);
  const { cache } = getCore(larder);
  const recorder = new EventRecorder(larder.stats().log.epoch !== '');
  larder.on((event) => recorder.record(event));
  let endpoint: string;
  let schema: GraphQLSchema | undefined;

  async function checkAccess(request: Request, action: string | null): Promise<ResponseArgs | undefined> {
    if (action !== null && request.method !== 'POST') return createErrorResponse(405, 'Use POST.');
    if (action !== null && isCrossOrigin(request))
      return createErrorResponse(403, 'Cross-origin requests to the inspector are not allowed.');
    try {
      if ((await authorize(request)) === true) return undefined;
    } catch (error) {
      cache.warnOnce(
        `the inspector denied a request, because \`authorize\` threw: ${toError(error).message}`,
      );
    }
    return createErrorResponse(403, 'You are not authorised to use the inspector.');
  }

  async function handleRequest(request: Request, action: string | null): Promise<ResponseArgs> {
    if (action === 'state') return createJsonResponse(200, await getState());
    if (action === 'purge') return handlePurge(larder, request, schema);
    if (request.method === 'GET') return [DOCUMENT, { headers: DOCUMENT_HEADERS }];
    if (request.method === 'HEAD') return [null, { headers: DOCUMENT_HEADERS }];
    return createErrorResponse(400, `The ${ACTION_HEADER} header must be "state" or "purge".`);
  }

  async function getState(): Promise<InspectorState> {
    // An idle instance would not otherwise read the changes that other instances have appended.
    const synced = await cache.log.sync();
    return {
      ...recorder.getReport(),
      pid: process.pid,
      store: cache.store.shared ? 'redis' : 'process',
      usable: synced && cache.isUsable,
      stats: larder.stats(),
      path,
      endpoint,
      starter: createStarterQuery(schema),
    };
  }

  return {
    onYogaInit({ yoga }) {
      endpoint = yoga.graphqlEndpoint;
      if (endpoint === path)
        throw createConfigError('useInspector, path', `${path} is the GraphQL endpoint. Choose another.`);
    },

    onSchemaChange: (payload) => void (schema = payload.schema as GraphQLSchema),

    onRequest(payload) {
      const { request, url, serverContext, fetchAPI } = payload;
      const action = request.headers.get(ACTION_HEADER);
      // The first condition avoids parsing the URL of ordinary requests.
      const isPageUrl = request.url.includes(path) && (url.pathname === path || url.pathname === `${path}/`);
      if (!isPageUrl && action !== 'explain') return undefined;
      const flags = serverContext as InspectorFlags;
      flags[INSPECTED] = true;
      return checkAccess(request, action).then(async (denial) => {
        const reply = denial ?? (isPageUrl ? await handleRequest(request, action) : undefined);
        if (reply) return payload.endResponse(new fetchAPI.Response(...reply));
        // A query continues through the server's normal pipeline, so it has only its sender's permissions.
        flags[EXPLAIN] = true;
      });
    },

    onResponse({ response, serverContext }) {
      if ((serverContext as InspectorFlags)[INSPECTED]) setSecurityHeaders(response);
    },
  };
}

function validateOptions(options: InspectorOptions | undefined): Required<InspectorOptions> {
  if (options?.authorize === undefined) {
    throw createConfigError(
      'useInspector',
      'options.authorize is required: a function that returns true for the requests that may use the inspector.',
    );
  }
  validateOptionNames('useInspector', options, ['authorize', 'path']);
  const { authorize, path = '/larder' } = options;
  validateFunction('useInspector, authorize', authorize);
  if (typeof path !== 'string' || !/^(\/[\w~-][\w.~-]*)+$/.test(path)) {
    throw createConfigError(
      'useInspector, path',
      `expected a plain path without a trailing slash, such as "/larder"; received ${inspect(path)}.`,
    );
  }
  return { authorize, path };
}

async function handlePurge(
  larder: InspectedLarder,
  request: Request,
  schema: GraphQLSchema | undefined,
): Promise<ResponseArgs> {
  const body: unknown = await request.json().catch(noop);
  const tag = isObject(body) && typeof body.tag === 'string' ? body.tag.trim() : '';
  if (tag === '') return createErrorResponse(400, 'The tag is empty. Enter a tag, such as Product:7.');
  try {
    return createJsonResponse(200, await purgeTags(larder, tag, schema));
  } catch (error) {
    if (!(error instanceof LarderError)) throw error;
    return createErrorResponse(error.code === 'LARDER_UNAVAILABLE' ? 503 : 400, error.message);
  }
}

/** Uses GraphQL's error format, so that the page handles all failures in one way. */
function createErrorResponse(status: number, message: string): ResponseArgs {
  return createJsonResponse(status, { errors: [{ message }] });
}

function createJsonResponse(status: number, body: object): ResponseArgs {
  return [JSON.stringify(body), { status, headers: { 'content-type': 'application/json; charset=utf-8' } }];
}
