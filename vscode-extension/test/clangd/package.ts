import { createVSIX } from "@vscode/vsce";
import { buildSync } from "esbuild";
import * as fs from "node:fs";
import * as path from "node:path";

const MANIFEST = {
  name: "clangd",
  publisher: "test",
  version: "1.0.0",
  engines: { vscode: "^1.91.0" },
  main: "extension.js",
  files: ["extension.js"],
  activationEvents: ["onLanguage:c"],
};

/** Builds the extension that starts clangd in `folder`, and returns its VSIX. */
export async function packageClangd(folder: string): Promise<string> {
  const [outfile, packagePath] = [path.join(folder, MANIFEST.main), `${folder}.vsix`];
  buildSync({ entryPoints: [path.join(__dirname, "extension.ts")], outfile, bundle: true, platform: "node", external: ["vscode"] });
  fs.writeFileSync(path.join(folder, "package.json"), JSON.stringify(MANIFEST));
  await createVSIX({ cwd: folder, packagePath, dependencies: false, allowMissingRepository: true, skipLicense: true });
  return packagePath;
}
