/** The workspace's loops, by verdict. */
import * as vscode from "vscode";
import type { Ask, Loop, Scan } from "./protocol";

const VIEW = "kernlift.loops";
const VERDICTS = [
  { verdict: "parallel", label: "Parallel", icon: "pass" },
  { verdict: "checked", label: "Checked at run time", icon: "shield" },
  { verdict: "dependent", label: "Dependent", icon: "link" },
  { verdict: "unsupported", label: "Unsupported", icon: "circle-slash" },
];

type Node = (typeof VERDICTS)[number] | Loop;

export class LoopsView implements vscode.TreeDataProvider<Node> {
  private readonly changed = new vscode.EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  readonly view = vscode.window.createTreeView(VIEW, { treeDataProvider: this });
  /** Nothing is scanned until the view is looked at. */
  private loops: Promise<Loop[]> | undefined;

  constructor(
    private readonly ask: Ask,
    private readonly output: vscode.LogOutputChannel,
  ) {}

  refresh(): void {
    this.loops = undefined;
    this.changed.fire(undefined);
  }

  /** Looks at one file again, if it is in the workspace and that has been scanned. */
  update(file: vscode.Uri): void {
    if (this.loops && /\.(c|java)$/.test(file.path) && vscode.workspace.getWorkspaceFolder(file)) {
      this.loops = this.loops.then(async (old) => [
        ...old.filter((loop) => vscode.Uri.parse(loop.uri).fsPath !== file.fsPath),
        ...(await this.scan([file])),
      ]);
      this.changed.fire(undefined);
    }
  }

  async getChildren(parent?: Node): Promise<Node[]> {
    this.loops ??= this.scan(vscode.workspace.workspaceFolders?.map((folder) => folder.uri) ?? []);
    const loops = await this.loops;
    if (!parent) {
      return VERDICTS.filter(({ verdict }) => loops.some((loop) => loop.verdict === verdict));
    }
    return loops.filter((loop) => loop.verdict === parent.verdict).sort((a, b) => a.uri.localeCompare(b.uri));
  }

  async getTreeItem(node: Node): Promise<vscode.TreeItem> {
    if (!("uri" in node)) {
      const item = new vscode.TreeItem(node.label, vscode.TreeItemCollapsibleState.Expanded);
      const description = String((await this.getChildren(node)).length);
      return Object.assign(item, { description, iconPath: new vscode.ThemeIcon(node.icon) });
    }
    const file = vscode.Uri.parse(node.uri);
    const selection = new vscode.Range(node.line - 1, 0, node.line - 1, 0);
    return Object.assign(new vscode.TreeItem(`${vscode.workspace.asRelativePath(file)}:${String(node.line)}`), {
      description: `${node.function}: ${node.reason}`,
      tooltip: node.reason,
      command: { title: "Open", command: "vscode.open", arguments: [file, { selection }] },
    });
  }

  private async scan(paths: vscode.Uri[]): Promise<Loop[]> {
    const asked = this.ask<Scan>("kernlift.scan", { paths: paths.map(String) });
    const { loops, errors } = await asked.catch((error: unknown) => ({ loops: [], errors: [String(error)] }));
    for (const error of errors) {
      this.output.warn(error);
    }
    this.view.message = errors.length > 0 ? "Not everything was scanned: see kernlift: Show Log." : undefined;
    return loops;
  }
}
