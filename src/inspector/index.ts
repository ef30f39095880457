export { useInspector } from './plugin.ts';

export type { InspectorOptions } from './plugin.ts';
