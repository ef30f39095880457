// In an app that has installed Apollo Server, the package check points this export at apollo.ts.
export { expectCachedOnServer } from './yoga.ts';
