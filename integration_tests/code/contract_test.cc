// What cells do on every backend.

#include "integration_tests/contract/contract.h"

#include <filesystem>
#include <string>
#include <vector>

#include "integration_tests/code/cells.h"

namespace sandboxd::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

constexpr const char* kShortTimeout = "timeout { nanos: 200000000 }";

class CodeContract : public Contract {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(Contract::SetUp());
    if (!Has(v1::CAPABILITY_REAL_PROCESSES)) {
      EXPECT_THAT(python().Try("1"), FailsWith("CAPABILITY_MISSING"));
    }
    REQUIRE_CAPABILITY(REAL_PROCESSES);
    SKIP_IF_MISSING(NeedProgram("python3"));
    SKIP_IF_MISSING(NeedProgram("node"));
    UseFreshBox();  // A shared one would keep its contexts.
  }

  Notebook python() { return {box(), "python"}; }
  Notebook node() { return {box(), "javascript"}; }
};

INSTANTIATE_TEST_SUITE_P(, CodeContract, testing::ValuesIn(ContractTargets()),
                         testing::PrintToStringParamName());

Missing NeedDebianModule(const std::string& name) {
  if (std::filesystem::exists("/usr/lib/python3/dist-packages/" + name)) return std::nullopt;
  return "Debian's python3-" + name;
}

std::vector<std::string> Pngs(const v1::RunCellResponse& response) {
  EXPECT_EQ(response.cell().error().traceback(), "");
  std::vector<std::string> images;
  for (const v1::RichResult& result : response.results()) {
    if (!result.data().contains("image/png")) continue;
    images.push_back(result.data().at("image/png"));
    EXPECT_THAT(images.back(), StartsWith("\x89PNG\r\n"));
  }
  return images;
}

TEST_P(CodeContract, PythonKeepsVariablesAndAwaits) {
  EXPECT_OK(box().Write("json.py", "raise Exception('in place of a standard module')"));
  EXPECT_OK(box().Write("own.py", "seven = 7"));
  const v1::RunCellResponse first = Must(box().Call<rpc::RunCell>("code { source: 'x = 6' }"));
  EXPECT_EQ(first.cell().context_id(), "python");
  EXPECT_EQ(first.cell().number(), 1);
  EXPECT_THAT(first.results(), IsEmpty());
  EXPECT_EQ(python().Value("import own\nx * own.seven"), "42");
  EXPECT_EQ(python().Value("x;"), "");
  EXPECT_EQ(python().Value("'日本'"), "'日本'");
  EXPECT_EQ(
      python().Value("import asyncio\ny = await asyncio.sleep(0, 1)\nawait asyncio.sleep(0, y)"),
      "1");
  EXPECT_EQ(python().Value("asyncio.run(asyncio.sleep(0, x))"), "6");
  EXPECT_EQ(
      python().Value("import os, pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A())))"),
      "<class '__main__.A'>");
  EXPECT_EQ(python().Value("os.fork() and os.wait()[1]"), "0");
  EXPECT_EQ(python().Value("'SANDBOXD_KERNEL' in os.environ"), "False");
}

TEST_P(CodeContract, JavaScriptKeepsVariablesAndAwaits) {
  box().Output(
      "mkdir -p node_modules/seven; echo 'module.exports = 7' > node_modules/seven/index.js;"
      "echo 'export const eight = 8' > own.mjs");
  const auto first = Must(box().Call<rpc::RunCell>(
      "code { language: LANGUAGE_JAVASCRIPT source: 'const x = 1; let y = 1' }"));
  EXPECT_EQ(first.cell().context_id(), "javascript");
  EXPECT_EQ(node().Value("const x = await Promise.resolve(6); let y = require('seven')"), "");
  EXPECT_EQ(node().Value("x * y"), "42");
  EXPECT_EQ(node().Value("({ a: [null, 1n] })"), "{ a: [ null, 1n ] }");
  EXPECT_EQ(node().Value("[(await import('./own.mjs')).eight, 'import(1)']"), "[ 8, 'import(1)' ]");
  EXPECT_EQ(node().Value("new Promise((resolve) => setTimeout(resolve, 1, 'late'))"), "'late'");
  EXPECT_THAT(node().Run("Promise.reject(new Error('stray')); 1").stderr(), HasSubstr("stray"));
  EXPECT_EQ(node().Value("x"), "6");
}

TEST_P(CodeContract, ACellGetsAllThatItWritesAndNoInput) {
  const v1::RunCellResponse written = python().Run(R"(
import ctypes, os, sys
print('python', end=' ')
ctypes.CDLL(None).printf(b'c ')
os.system('cat; printf child; printf problem >&2')
os.write(1, b'\xff\0sandboxd:0000000000000000E0000\0')
sys.stdin.read())");
  EXPECT_EQ(written.stdout(),
            std::string("python c child\xff") + '\0' + "sandboxd:0000000000000000E0000" + '\0');
  EXPECT_EQ(written.stderr(), "problem");
  ASSERT_THAT(written.results(), SizeIs(1));
  EXPECT_EQ(written.results(0).text(), "''");
  EXPECT_EQ(python().Run("print('next')").stdout(), "next\n");
  EXPECT_EQ(python().Value("os.close(1); os.close(2); 1"), "1");

  const v1::RunCellResponse logged = node().Run(R"(
console.log('node'); console.error('problem');
require('child_process').execSync('cat; echo child', { stdio: 'inherit' });
require('fs').readFileSync(0, 'utf8'))");
  EXPECT_EQ(logged.stdout(), "node\nchild\n");
  EXPECT_EQ(logged.stderr(), "problem\n");
  ASSERT_THAT(logged.results(), SizeIs(1));
  EXPECT_EQ(logged.results(0).text(), "''");
}

TEST_P(CodeContract, AnErrorIsAResultWithOnlyTheCellsFrames) {
  python().Value("def f():\n  return 1 / 0");
  const v1::RunCellResponse raised = python().Run("print('before')\nf()");
  EXPECT_EQ(raised.cell().outcome(), v1::CELL_OUTCOME_FAILED);
  EXPECT_EQ(raised.stdout(), "before\n");
  EXPECT_EQ(raised.cell().error().name(), "ZeroDivisionError");
  EXPECT_EQ(raised.cell().error().message(), "division by zero");
  EXPECT_THAT(raised.cell().error().traceback(),
              AllOf(HasSubstr("\"<cell 2>\", line 2"), HasSubstr("return 1 / 0"),
                    Not(HasSubstr("kernel"))));
  EXPECT_EQ(python().Run("1 +* 2").cell().error().name(), "SyntaxError");
  EXPECT_EQ(python().Run("exit(3)").cell().error().name(), "SystemExit");
  EXPECT_EQ(python().Run("input()").cell().error().name(), "EOFError");
  EXPECT_EQ(python().Value("f.__name__"), "'f'");

  const v1::CellError thrown =
      node().Run("function f() { throw new TypeError('bad') }\nf()").cell().error();
  EXPECT_EQ(thrown.name(), "TypeError");
  EXPECT_EQ(thrown.message(), "bad");
  EXPECT_EQ(thrown.traceback(), "TypeError: bad\n    at f (cell-1:1:22)\n    at cell-1:2:1\n");
  EXPECT_THAT(node().Run("\n1 +* 2").cell().error().traceback(), HasSubstr("cell-2:2:"));
  EXPECT_EQ(node().Run("throw 'text'").cell().error().message(), "text");
}

TEST_P(CodeContract, ResultsComeByMimeType) {
  const v1::RunCellResponse shown = python().Run(R"(
class Rich:
    def _repr_html_(self): return '<b>rich</b>'
    def _repr_json_(self): return {'a': 1}
    def _repr_svg_(self): raise ValueError('broken')
    def __repr__(self): return 'rich'
display(Rich)
display({'image/png': 'UE5H'}, raw=True)
Rich())");
  ASSERT_THAT(shown.results(), SizeIs(3));
  EXPECT_THAT(shown.results(0).data(), IsEmpty());
  EXPECT_FALSE(shown.results(1).is_value());
  EXPECT_EQ(shown.results(1).data().at("image/png"), "PNG");
  EXPECT_TRUE(shown.results(2).is_value());
  EXPECT_EQ(shown.results(2).text(), "rich");
  EXPECT_EQ(shown.results(2).data().at("text/html"), "<b>rich</b>");
  EXPECT_EQ(shown.results(2).data().at("application/json"), R"({"a": 1})");
  EXPECT_THAT(shown.stderr(), HasSubstr("broken"));

  const v1::RunCellResponse displayed = node().Run(R"(
display({ 'image/png': Buffer.from('PNG') }, { raw: true });
({ [Symbol.for('Jupyter.display')]: () => ({ 'text/html': '<b>rich</b>' }) }))");
  ASSERT_THAT(displayed.results(), SizeIs(2));
  EXPECT_EQ(displayed.results(0).data().at("image/png"), "PNG");
  EXPECT_EQ(displayed.results(1).data().at("text/html"), "<b>rich</b>");
}

TEST_P(CodeContract, OutputIsBoundedAndCounted) {
  constexpr uint64_t kWritten = 10'000'000;
  // Three of these pass what the sandbox keeps of a stream.
  for (int i = 0; i < 3; ++i) {
    const v1::RunCellResponse flood = python().Run(R"(
import sys
sys.stdout.write('o' * 10**7); sys.stderr.write('e' * 10**7)
display({'image/png': b'p' * 10**7}, raw=True)
display({'text/plain': 't' * 10**7}, raw=True)
raise ValueError('日' * 10**6))");
    EXPECT_EQ(flood.stdout().size(), 512 * kKiB);
    EXPECT_EQ(flood.stdout().size() + flood.cell().stdout_dropped_bytes(), kWritten);
    EXPECT_EQ(flood.stderr().size() + flood.cell().stderr_dropped_bytes(), kWritten);
    ASSERT_EQ(flood.results().size(), 1);
    EXPECT_EQ(flood.results(0).text().size() + flood.cell().results_dropped_bytes(), 2 * kWritten);
    EXPECT_EQ(flood.cell().error().name(), "ValueError");
  }
  const auto logged = node().Run("console.log('o'.repeat(9999999))", "max_output_bytes: 70");
  EXPECT_EQ(logged.stdout(), "oooooooooo");
  EXPECT_EQ(logged.cell().stdout_dropped_bytes(), kWritten - 10);
}

TEST_P(CodeContract, AnInterruptOrATimeoutKeepsTheVariables) {
  const std::string py_begun = "open('begun', 'w').close()\n";
  const std::string js_begun = "require('fs').writeFileSync('begun', '');";
  const std::vector<std::pair<Notebook, std::string>> endless = {
      {python(), py_begun + "while True: pass"},
      {python(), "import asyncio\n" + py_begun + "await asyncio.sleep(600)"},
      {python(), "import subprocess\nsubprocess.run('touch begun; exec sleep 600', shell=True)"},
      {node(), js_begun + "for (;;);"},
      {node(), js_begun + "await new Promise(() => {})"},
      {node(), "await new Promise(() => setTimeout(() => { " + js_begun + "for (;;); }))"},
      {node(), "require('child_process').execSync('touch begun; exec sleep 600')"},
  };
  python().Value("kept = 42");
  node().Value("const kept = 42");
  for (const auto& [notebook, source] : endless) {
    SCOPED_TRACE(source);
    Stream<rpc::RunCell> call = notebook.Open(source);
    ASSERT_TRUE(box().AwaitFile("begun"));
    EXPECT_FALSE(notebook.Interrupt("cell_id: 'another'").was_running());
    const v1::InterruptCellResponse interrupt = notebook.Interrupt();
    EXPECT_TRUE(interrupt.was_running());
    EXPECT_FALSE(interrupt.still_running());
    EXPECT_EQ(Must(call.Result()).cell().outcome(), v1::CELL_OUTCOME_INTERRUPTED);
    EXPECT_FALSE(notebook.Interrupt().was_running());
    EXPECT_EQ(notebook.Value("kept"), "42");
    box().Output("rm begun");
  }
  for (const auto& [notebook, source] : {endless[0], endless[3]}) {
    const v1::Cell cell = notebook.Run(source, kShortTimeout).cell();
    EXPECT_EQ(cell.outcome(), v1::CELL_OUTCOME_TIMED_OUT);
    EXPECT_THAT(cell.message(), HasSubstr("timed out after 200ms"));
    EXPECT_EQ(notebook.Value("kept"), "42");
  }
  node().Run("let n = 0; for (;; ++n) await new Promise((r) => setTimeout(r, 1))", kShortTimeout);
  EXPECT_EQ(node().Value("const m = n; await new Promise((r) => setTimeout(r, 20)); n - m"), "0");
}

TEST_P(CodeContract, ACellThatWillNotStopSaysSo) {
  python().Value("import signal\nkept = 42");
  Stream<rpc::RunCell> call =
      python().Open("print('early')\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\n" + kHeldCell);
  ASSERT_TRUE(box().AwaitFile("begun"));
  EXPECT_TRUE(python().Interrupt().still_running());
  const v1::RunCellResponse stuck = Must(call.Result());
  EXPECT_EQ(stuck.cell().outcome(), v1::CELL_OUTCOME_STUCK);
  EXPECT_THAT(stuck.cell().message(), HasSubstr("still running"));
  EXPECT_EQ(stuck.stdout(), "early\n");
  EXPECT_THAT(python().Try("1"), FailsWith("LIMIT_REACHED", "did not stop"));
  EXPECT_OK(box().Write("go", ""));
  EXPECT_TRUE(WaitUntil([&] { return python().Try("1").ok(); }));
  EXPECT_EQ(python().Value("kept"), "42");
  EXPECT_EQ(python().Run("while True: pass", kShortTimeout).cell().outcome(),
            v1::CELL_OUTCOME_TIMED_OUT);
}

TEST_P(CodeContract, CellsTakeTurnsAndARetryRunsNothing) {
  python().Value("runs = []");
  const std::string held = "print('early')\n" + kHeldCell + "runs.append('held')\nprint('late')\n7";
  Stream<rpc::StreamCell> first = python().Open<rpc::StreamCell>(held, "", "once");
  EXPECT_THAT(first.Read().value().stdout(), StartsWith("early"));
  first.Cancel();
  Stream<rpc::RunCell> retry = python().Open(held, "", "once");
  Stream<rpc::RunCell> next = python().Open("runs.append('next')");
  EXPECT_THAT(python().Try("1", "", "once"), FailsWith("REQUEST_ID_REUSED"));
  EXPECT_EQ(node().Value("1"), "1");
  EXPECT_OK(box().Write("go", ""));
  EXPECT_EQ(Must(retry.Result()).stdout(), "early\nlate\n");
  EXPECT_EQ(Must(next.Result()).stdout(), "");

  const v1::RunCellResponse late = python().Run(held, "", "once");
  EXPECT_EQ(late.stdout(), "early\nlate\n");
  EXPECT_EQ(late.cell().number(), 2);
  EXPECT_THAT(late.results(), SizeIs(1));
  EXPECT_THAT(python().Try("1", "", "once"), FailsWith("REQUEST_ID_REUSED"));
  EXPECT_EQ(python().Value("runs"), "['held', 'next']");

  python().Run("for _ in range(40): print('x' * 2**20)");
  EXPECT_THAT(python().Try(held, "", "once"), FailsWith("OFFSET_OUT_OF_RANGE", "has run"));
  EXPECT_EQ(python().Value("len(runs)"), "2");
}

TEST_P(CodeContract, ContextsAreMadeListedAndDeleted) {
  box().Output("mkdir sub");
  const std::string request =
      "request_id: 'mine' working_directory: 'sub' environment { key: 'A' value: 'b' }";
  const v1::Context made = Must(box().Call<rpc::CreateContext>(request)).context();
  EXPECT_EQ(made.id(), "mine");
  EXPECT_EQ(made.language(), v1::LANGUAGE_PYTHON);
  const Notebook mine = {box(), "mine"};
  EXPECT_EQ(mine.Value("import os\nx = 1\nos.getcwd() + os.environ['A']"),
            "'" + made.working_directory() + "b'");
  EXPECT_OK(box().Call<rpc::CreateContext>(request));
  EXPECT_EQ(mine.Value("x"), "1");
  EXPECT_THAT(box().Call<rpc::CreateContext>("request_id: 'mine'"), FailsWith("REQUEST_ID_REUSED"));
  EXPECT_EQ(python().Run("x").cell().error().name(), "NameError");
  EXPECT_THAT(ContextIds(box()), ElementsAre("mine", "python"));
  const auto page = Must(box().Call<rpc::ListContexts>("page_size: 1"));
  const auto rest =
      Must(box().Call<rpc::ListContexts>("page_token: '" + page.next_page_token() + "'"));
  ASSERT_THAT(rest.contexts(), SizeIs(1));
  EXPECT_EQ(rest.contexts(0).id(), "python");

  const std::string child = mine.Value("import subprocess\nsubprocess.Popen(['sleep', '600']).pid");
  Stream<rpc::RunCell> running = mine.Open(kHeldCell);
  ASSERT_TRUE(box().AwaitFile("sub/begun"));
  EXPECT_TRUE(Must(mine.Delete()).existed());
  EXPECT_THAT(running.Result(), FailsWith("CONTEXT_ENDED", "deleted"));
  EXPECT_TRUE(WaitUntil([&] { return box().Run("kill -0 " + child).exec().result().exit_code(); }));
  EXPECT_FALSE(Must(mine.Delete()).existed());
  EXPECT_THAT(mine.Try("1"), FailsWith("CONTEXT_NOT_FOUND", "mine"));
  EXPECT_THAT(ContextIds(box()), ElementsAre("python"));
  EXPECT_OK(box().Call<rpc::CreateContext>("request_id: 'mine' language: LANGUAGE_JAVASCRIPT"));
  EXPECT_EQ(mine.Value("typeof x"), "'undefined'");
}

TEST_P(CodeContract, AContextRunsAsItsUser) {
  REQUIRE_CAPABILITY(MULTIPLE_USERS);
  const auto made =
      Must(box().Call<rpc::CreateContext>("user: '4321' language: LANGUAGE_JAVASCRIPT"));
  EXPECT_EQ((Notebook{box(), made.context().id()}).Value("process.getuid()"), "4321");
  EXPECT_THAT(box().Call<rpc::CreateContext>("user: 'missing'"), FailsWith("USER_NOT_FOUND"));
}

TEST_P(CodeContract, AContextThatEndsSaysWhy) {
  EXPECT_OK(box().Call<rpc::CreateContext>("request_id: 'mine'"));
  const Notebook mine = {box(), "mine"};
  EXPECT_THAT(mine.Try("import os\nos.kill(os.getpid(), 11)"),
              FailsWith("CONTEXT_ENDED", "SIGSEGV"));
  EXPECT_THAT(mine.Try("1"), FailsWith("CONTEXT_ENDED", "SIGSEGV"));
  const v1::Context listed = Must(box().Call<rpc::ListContexts>()).contexts().at(0);
  EXPECT_TRUE(listed.ended());
  EXPECT_THAT(listed.end_message(), HasSubstr("SIGSEGV"));

  // A default context starts afresh, but not for a retry, and not before it has said so.
  const std::string exit = "require('fs').appendFileSync('runs', 'x'); process.exit(3)";
  EXPECT_THAT(node().Try(exit, "", "once"), FailsWith("CONTEXT_ENDED", "exited with 3"));
  EXPECT_THAT(node().Try(exit, "", "once"), FailsWith("CONTEXT_ENDED"));
  box().Output("kill -9 " + node().Value("process.pid"));
  EXPECT_THAT(node().Try("1"), FailsWith("CONTEXT_ENDED", "SIGKILL"));
  EXPECT_EQ(node().Run("1").cell().number(), 1);
  EXPECT_EQ(Must(box().Read("runs")), "x");

  Stream<rpc::RunCell> running = python().Open(kHeldCell);
  ASSERT_TRUE(box().AwaitFile("begun"));
  box().Delete();
  EXPECT_THAT(running.Result(), FailsWith("SANDBOX_ENDED"));
}

TEST_P(CodeContract, BadInputIsRefusedWithItsCause) {
  const auto create = [&](const std::string& text) { return box().Call<rpc::CreateContext>(text); };
  EXPECT_THAT(create("environment { key: 'PATH' value: '/nowhere' }"),
              FailsWith("RUNTIME_MISSING", "python3 3.8 or later"));
  box().Output("printf '#!/bin/sh\\necho too old >&2; exit 1' > node; chmod +x node");
  EXPECT_THAT(create("language: LANGUAGE_JAVASCRIPT environment { key: 'PATH' value: '.' }"),
              FailsWith("RUNTIME_MISSING", "too old"));
  EXPECT_THAT(create("working_directory: 'missing'"), FailsWith("FILE_NOT_FOUND", "missing"));
  for (const char* text : {"request_id: 'python'", "request_id: 'a:b'", "user: '-'", "language: 9",
                           "environment { key: 'SANDBOXD_KERNEL' value: '' }"}) {
    EXPECT_THAT(create(text), FailsWith("INVALID_ARGUMENT")) << text;
  }
  for (const char* text : {"timeout { seconds: -1 }", "max_output_bytes: 100000000",
                           "language: LANGUAGE_JAVASCRIPT"}) {
    EXPECT_THAT(python().Try("1", text), FailsWith("INVALID_ARGUMENT")) << text;
  }
  EXPECT_THAT(python().Try(std::string(kMiB + 1, ' ')), FailsWith("INVALID_ARGUMENT", "source"));
  EXPECT_THAT(box().Call<rpc::InterruptCell>("context_id: 'x'"), FailsWith("CONTEXT_NOT_FOUND"));
  EXPECT_THAT(ContextIds(box()), IsEmpty());
  EXPECT_EQ(python().Value("len('" + std::string(kMiB - 7, 'x') + "')"), std::to_string(kMiB - 7));
}

TEST_P(CodeContract, DataAnalysisWithPlots) {
  SKIP_IF_MISSING(NeedDebianModule("matplotlib"));
  SKIP_IF_MISSING(NeedDebianModule("pandas"));
  EXPECT_OK(box().Write("売上.csv", "city,sales\nKyoto,3\nOsaka,4\nKyoto,5\n"));
  const v1::RunCellResponse table = python().Run(R"(
import matplotlib.pyplot as plt, pandas as pd
totals = pd.read_csv('売上.csv').groupby('city').sum()
totals)");
  ASSERT_THAT(table.results(), SizeIs(1)) << table.cell().error().traceback();
  EXPECT_THAT(table.results(0).text(), HasSubstr("Kyoto      8"));
  EXPECT_THAT(table.results(0).data().at("text/html"), HasSubstr("<td>8</td>"));

  const std::vector<std::string> bars = Pngs(python().Run("totals.plot.bar()"));
  const std::vector<std::string> line = Pngs(python().Run("plt.plot([1, 2]); plt.show()"));
  ASSERT_EQ(bars.size(), 1);
  ASSERT_EQ(line.size(), 1);
  EXPECT_TRUE(bars != line);
  EXPECT_EQ(Pngs(python().Run("1")).size(), 0);
  EXPECT_TRUE(Pngs(python().Run("plt.plot([1, 2])\nplt.gcf()")) == line);
  EXPECT_TRUE(Pngs(python().Run("plt.switch_backend('svg')\nplt.plot([1, 2]); plt.show()\n"
                                "totals.plot.bar(); plt.savefig('bars.png')")) ==
              (std::vector{line[0], bars[0]}));
  EXPECT_THAT(Must(box().Read("bars.png")), StartsWith("\x89PNG"));

  Stream<rpc::RunCell> slow = python().Open("plt.plot([9, 1])\n" + kHeldCell);
  ASSERT_TRUE(box().AwaitFile("begun"));
  EXPECT_TRUE(python().Interrupt().was_running());
  EXPECT_EQ(Must(slow.Result()).cell().error().name(), "KeyboardInterrupt");
  EXPECT_TRUE(Pngs(python().Run("plt.plot([1, 2])")) == line);
  EXPECT_EQ(python().Value("int(totals.sales.sum())"), "12");
}

TEST_P(CodeContract, RunningOutOfMemoryIsExplained) {
  REQUIRE_CAPABILITY(MEMORY_LIMIT);
  REQUIRE_CAPABILITY(OOM_DETECTION);
  const Notebook small = {Create("resources { memory_bytes: 134217728 }")};
  EXPECT_THAT(small.Try("b = b'x' * (1 << 29)"), FailsWith("CONTEXT_ENDED", "out of memory"));
  EXPECT_EQ(small.Value("6 * 7"), "42");
}

}  // namespace
}  // namespace sandboxd::test
