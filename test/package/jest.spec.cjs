const { expectCachedOnServer } = require('./server.js');
const { createShop } = require('./shop.js');

test('a query is cached until its product is invalidated', () => expectCachedOnServer(createShop()));

test.each(Object.entries(require('./exports.js')))('%s has exports', (_specifier, exported) => {
  expect(Object.keys(exported)).not.toEqual([]);
});
