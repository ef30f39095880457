// When run from source, this module bundles the page on load. The build replaces it with its exports as string
// literals, so the package needs no bundler and reads no file: see scripts/bundle.ts.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';

export const markup: string = readFileSync(getAssetPath('body.html'), 'utf8');
export const style: string = bundleAsset('style.css');
export const script: string = bundleAsset('main.ts');

function bundleAsset(name: string): string {
  const { outputFiles } = buildSync({
    entryPoints: [getAssetPath(name)],
    bundle: true,
    minify: true,
    write: false,
  });
  return outputFiles[0]!.text;
}

function getAssetPath(name: string): string {
  return fileURLToPath(new URL(`page/${name}`, import.meta.url));
}
