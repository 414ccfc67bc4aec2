#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "daemon/policy/command_line.h"
#include "daemon/policy/paths.h"
#include "daemon/policy/weighing.h"
#include "daemon/testing/fixtures.h"

namespace sandboxd {
namespace {

using Argv = std::vector<std::string>;
using enum Effect;
using enum Match;

Argv Script(const std::string& text) { return {"/bin/sh", "-c", text}; }

Match Compare(std::string_view pattern, const Argv& argv) {
  return CommandLine(argv).Compare(pattern);
}

ActionRule Rule(Effect effect, std::vector<std::string> patterns) {
  return {.effect = effect, .patterns = std::move(patterns)};
}

Verdict Judge(const ActionRules& operators, const ActionRules& own, std::string_view path,
              Extent extent = Extent::kFile) {
  OperatorRules<ScopedRule> scoped = {.otherwise = operators.otherwise};
  for (const ActionRule& rule : operators.rules) scoped.rules.push_back({.rule = rule});
  const RulesInForce rules(scoped, own, {}, "user", NormalPathPattern);
  return JudgePath(rules, path, extent);
}

TEST(Weighing, TheStrictestRuleWinsInAnyOrder) {
  ActionRules rules = {{Rule(kAllow, {"/a*"}), Rule(kAsk, {"/ab*"}), Rule(kDeny, {"/abc"})}, kDeny};
  for (int turn = 0; turn < 3; ++turn) {
    EXPECT_EQ(Judge(rules, {}, "/a").effect, kAllow);
    EXPECT_EQ(Judge(rules, {}, "/ab").effect, kAsk);
    EXPECT_EQ(Judge(rules, {}, "/abc").effect, kDeny);
    EXPECT_EQ(Judge(rules, {}, "/b").rule, "the operator's default");
    std::ranges::rotate(rules.rules, rules.rules.begin() + 1);
  }
}

TEST(Weighing, ASandboxNarrowsAndCannotWiden) {
  for (const Effect operators : {kAllow, kAsk, kDeny}) {
    for (const Effect own : {kAllow, kAsk, kDeny}) {
      for (const ActionRules& layer : {ActionRules{{Rule(operators, {})}}, {{}, operators}}) {
        const Verdict verdict = Judge(layer, {{Rule(own, {"*"})}}, "/a");
        EXPECT_EQ(verdict.effect, std::max(operators, own));
        if (verdict.effect != kAllow) {
          EXPECT_EQ(verdict.by_operator, operators >= own);
        }
      }
    }
  }
  EXPECT_EQ(Judge({}, {{Rule(kAllow, {}), Rule(kDeny, {})}}, "/a").rule, "the sandbox's rule 2");
}

TEST(Weighing, DoubtTightensButNeverLoosens) {
  for (const Effect otherwise : {kAllow, kAsk, kDeny}) {
    for (const Effect effect : {kAllow, kAsk, kDeny}) {
      Scale scale(RuleOwner::kOperator, otherwise);
      scale.Add(effect, "r", 0, kMaybe);
      EXPECT_EQ(scale.Read().effect, std::max(effect, otherwise));
    }
  }
}

TEST(Weighing, ARuleHoldsOnlyInItsScope) {
  const OperatorRules<ScopedRule> rules = {{{Rule(kDeny, {}), {.tenants = {"acme"}}}}};
  const auto same = [](std::string_view pattern) { return std::string(pattern); };
  EXPECT_FALSE(RulesInForce(rules, {}, {.tenant = "acme"}, "user", same).empty());
  EXPECT_TRUE(RulesInForce(rules, {}, {.tenant = "other"}, "user", same).empty());
}

TEST(Users, MatchByNameOrNumberAndFailClosed) {
  for (const char* const root : {"root", "0", "000"}) {
    EXPECT_EQ(MatchUser({"root"}, root), kSurely);
    EXPECT_EQ(MatchUser({"0"}, root), kSurely);
    EXPECT_EQ(MatchUser({"user", "1000"}, root), kNo);
  }
  EXPECT_EQ(MatchUser({"root"}, "user"), kNo);
  EXPECT_EQ(MatchUser({"root"}, "1000"), kNo);
  EXPECT_EQ(MatchUser({"root"}, "0:1000"), kMaybe);
  EXPECT_EQ(MatchUser({"root"}, ""), kMaybe);
  EXPECT_EQ(MatchUser({"nobody"}, "65534"), kMaybe);
  EXPECT_EQ(MatchUser({"65534"}, "nobody"), kMaybe);
  EXPECT_EQ(MatchUser({"nobody"}, "user"), kNo);
  EXPECT_EQ(MatchUser({"user"}, "user:root"), kMaybe);
  EXPECT_EQ(MatchUser({"user:0"}, "user:root"), kSurely);
}

TEST(CommandLine, MatchesAsWritten) {
  EXPECT_EQ(Compare("git push*", {"git", "push", "origin"}), kSurely);
  EXPECT_EQ(Compare("git push*", Script(" git push origin\n")), kSurely);
  EXPECT_EQ(Compare("python3 *", Script(R"sh(python3 -c "print(1); a|b" '$(x)' $HOME)sh")),
            kSurely);
  EXPECT_EQ(Compare("cd * && make", Script("cd src && make")), kSurely);
  EXPECT_EQ(Compare("/bin/sh -c *", Script("a; b")), kSurely);
  EXPECT_EQ(Compare("*", Script("a; b")), kSurely);
  EXPECT_EQ(Compare("../bin/tool *", {"../bin/tool", "x"}), kSurely);
}

TEST(CommandLine, SimpleTricksDoNotDodgeAPattern) {
  for (const Argv& argv : std::vector<Argv>{
           {"/usr/bin/git", "push"},
           {"./git", "push"},
           {"env", "-i", "A=1", "git", "push"},
           {"sudo", "-u", "root", "timeout", "5", "/usr/bin/git", "push"},
           {"sh", "-c", "env -u A -u B -u C -u D -u E -u F -u G -u H -u I git push"},
           {"sh", "-c", "env env env env env env env env env env git push"},
           {"bash", "-lc", "git push"},
           {"env", "bash", "-c", "--", "cd x; git push"},
           Script("git   \t push"),
           Script("git \\\n push"),
           Script("'git' pu\"sh\""),
           Script("\\git push"),
           Script("A=b/c git push"),
           Script("cd repo && git push"),
           Script("true\ngit push"),
           Script("true # it's fine\ngit push"),
           Script("if true; then git push; fi"),
           Script("echo \"$(git push)\""),
           Script("echo `git push`"),
           Script("(git push) 2>&1 | cat"),
           Script("sh -c 'bash -c \"git push\"'"),
       }) {
    EXPECT_EQ(Compare("git push*", argv), kMaybe) << testing::PrintToString(argv);
  }
  EXPECT_EQ(Compare("/usr/bin/curl *", {"curl", "x"}), kMaybe);
  EXPECT_EQ(Compare("/usr/bin/curl *", {"/usr/lib/..//bin/curl", "x"}), kMaybe);
  EXPECT_EQ(Compare("git  push", {"git", "push"}), kMaybe);
}

TEST(CommandLine, OtherCommandsDoNotMatch) {
  EXPECT_EQ(Compare("git push*", {"git", "pull"}), kNo);
  EXPECT_EQ(Compare("git push*", {"echo", "git", "push"}), kNo);
  EXPECT_EQ(Compare("git push*", Script("git commit -m 'a; git push'")), kNo);
  EXPECT_EQ(Compare("/tmp/*", {"ls"}), kNo);
  EXPECT_EQ(Compare("/usr/bin/curl *", {"/opt/curl", "x"}), kNo);
  EXPECT_EQ(Compare("ls", Script("")), kNo);
}

TEST(CommandLine, APatternDoesNotSurelyCoverMoreThanItSays) {
  for (const Argv& argv : std::vector<Argv>{
           {"/tmp/ls", "a"},
           {"ls /../../tmp/other"},
           Script("ls a; rm b"),
           Script("ls a\nrm b"),
           Script("ls $(rm b)"),
           Script("ls \"$\\\n(rm b)\""),
           Script("ls \"`rm b`\""),
           Script("ls a > b"),
           Script("ls a #'\nrm b #'"),
           Script(R"(ls $'\''; rm b #')"),
           Script("PATH=/tmp ls a"),
       }) {
    EXPECT_NE(Compare("ls *", argv), kSurely) << testing::PrintToString(argv);
  }
  EXPECT_NE(Compare("/usr/bin/*", {"/usr/bin/../../tmp/other"}), kSurely);
  EXPECT_NE(Compare("cd * && make", Script("cd a; rm b # && make")), kSurely);
}

TEST(CommandLine, WhatIsTooMuchToExamineMayMatchAnything) {
  CommandLine line(Argv(8, std::string(100'000, 'a')));
  EXPECT_EQ(line.Compare("*b*"), kNo);
  for (int i = 0; i < 100; ++i) line.Compare("*b*");
  EXPECT_EQ(line.Compare("*b*"), kMaybe);
}

TEST(Paths, AreMadeAbsoluteAndNormal) {
  EXPECT_EQ(NormalPath("/w", "a//b/./c/"), "/w/a/b/c");
  EXPECT_EQ(NormalPath("/w/x/..", "../../../etc"), "/etc");
  EXPECT_EQ(NormalPath("/w", "//.."), "/");
  EXPECT_EQ(NormalPathPattern("/w/./.git/"), "/w/.git/*");
  EXPECT_EQ(NormalPathPattern("*//.env"), "*/.env");
  EXPECT_EQ(NormalPathPattern("/"), "/*");
}

TEST(Paths, AFolderCountsWithAllThatItCouldHold) {
  const auto denies = [](const std::string& pattern, std::string_view path, Extent extent) {
    return Judge({{Rule(kDeny, {pattern})}}, {}, path, extent).effect == kDeny;
  };
  for (const Extent extent : {Extent::kTree, Extent::kStandIn}) {
    for (const char* const path : {"/", "/w", "/w/.git", "/w/.git/a"}) {
      EXPECT_TRUE(denies("/w/.git/*", path, extent)) << path;
    }
    EXPECT_FALSE(denies("/w/.git/*", "/w/.github", extent));
    EXPECT_TRUE(denies("/w/a/b", "/w/a", extent));
  }
  EXPECT_TRUE(denies("*.env", "/w/build", Extent::kTree));
  EXPECT_FALSE(denies("*.env", "/w/build", Extent::kStandIn));
  EXPECT_FALSE(denies("/w/*.env", "/tmp/build", Extent::kTree));
  EXPECT_FALSE(denies("/w/.git/*", "/w", Extent::kFolder));
}

TEST(Paths, AFolderIsAllowedOnlyIfAllOfItIs) {
  const auto allows = [](std::vector<std::string> patterns, std::string_view path, Extent extent) {
    return Judge({{Rule(kAllow, std::move(patterns))}, kDeny}, {}, path, extent).effect == kAllow;
  };
  EXPECT_TRUE(allows({"/w/*"}, "/w/build", Extent::kTree));
  EXPECT_TRUE(allows({"/w/*"}, "/w", Extent::kFolder));
  EXPECT_FALSE(allows({"/w/*"}, "/w", Extent::kTree));
  EXPECT_FALSE(allows({"/w/*"}, "/w", Extent::kStandIn));
  EXPECT_TRUE(allows({"/w/*", "/w"}, "/w", Extent::kTree));
  EXPECT_FALSE(allows({"*.txt"}, "/w/a.txt", Extent::kTree));
}

bool NaivelyMatches(std::string_view pattern, std::string_view text) {
  if (pattern.empty()) return text.empty();
  if (pattern[0] == '*' && NaivelyMatches(pattern.substr(1), text)) return true;
  if (text.empty() || (pattern[0] != '*' && pattern[0] != text[0])) return false;
  return NaivelyMatches(pattern.substr(pattern[0] == '*' ? 0 : 1), text.substr(1));
}

// As docs/policy.md says it.
Effect NaiveEffect(const ActionRules& layer, std::string_view user, std::string_view text) {
  std::optional<Effect> strictest;
  for (const ActionRule& rule : layer.rules) {
    const auto matches = [&](const std::string& pattern) { return NaivelyMatches(pattern, text); };
    if ((rule.users.empty() || rule.users[0] == user) &&
        (rule.patterns.empty() || std::ranges::any_of(rule.patterns, matches))) {
      strictest = std::max(strictest.value_or(kAllow), rule.effect);
    }
  }
  return strictest.value_or(layer.otherwise);
}

class RandomRules : public testing::TestWithParam<int> {
 protected:
  // One to `most` of `words`.
  Argv Some(const Argv& words, size_t most) {
    Argv some(1 + random_() % most);
    for (std::string& word : some) word = words[random_() % words.size()];
    return some;
  }

  ActionRules SomeRules(const std::function<std::string()>& some_pattern) {
    const auto some_effect = [&] { return static_cast<Effect>(1 + random_() % 3); };
    ActionRules layer = {.otherwise = random_() % 2 == 0 ? kAllow : some_effect()};
    layer.rules.resize(random_() % 5);
    for (ActionRule& rule : layer.rules) {
      rule.effect = some_effect();
      rule.patterns.resize((random_() % 11 + 4) / 5);
      std::ranges::generate(rule.patterns, some_pattern);
      if (random_() % 4 == 0) rule.users = Some({"ann", "bob"}, 1);
    }
    return layer;
  }

  // For the user "ann". The rules are shuffled, and mixed with one for another tenant.
  RulesInForce InForce(const ActionRules& operators, ActionRules own) {
    OperatorRules<ScopedRule> scoped = {{{Rule(kDeny, {}), {.tenants = {"other"}}}},
                                        operators.otherwise};
    for (const ActionRule& rule : operators.rules) scoped.rules.push_back({.rule = rule});
    std::ranges::shuffle(scoped.rules, random_);
    std::ranges::shuffle(own.rules, random_);
    return {scoped, own, {}, "ann", [](std::string_view pattern) { return std::string(pattern); }};
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomRules, PatternsAndPathsAreReadAsTheModelsDo) {
  for (int i = 0; i < 1000; ++i) {
    const std::string pattern = absl::StrJoin(Some({"a", "b", "ab", "*", "*", ""}, 5), "");
    const std::string text = absl::StrJoin(Some({"a", "b", "ab", ""}, 6), "");
    ASSERT_EQ(MatchesPattern(pattern, text), NaivelyMatches(pattern, text))
        << pattern << " " << text;

    const std::filesystem::path path =
        absl::StrJoin(Some({"a", "b", ".", "..", "...", ""}, 6), "/");
    std::string normal = ("/w/x" / path / "").lexically_normal();
    normal.resize(normal.find_last_not_of('/') + 1);
    ASSERT_EQ(NormalPath("/w/x", path.native()), normal.empty() ? "/" : normal) << path;
    ASSERT_EQ(HasParentPart(path.native()), std::ranges::count(path, "..") > 0) << path;
  }
}

TEST_P(RandomRules, AFileIsJudgedAsTheModelSaysAndAFolderNoMilderThanWhatItHolds) {
  const auto some_path = [&](const Argv& names) {
    return "/" + absl::StrJoin(Some(names, 3), "/");
  };
  const auto some_pattern = [&] {
    return random_() % 6 == 0 ? "*b" : some_path({"a", "b", "*", "a*", "*b"});
  };
  for (int i = 0; i < 100; ++i) {
    const ActionRules operators = SomeRules(some_pattern);
    const ActionRules own = SomeRules(some_pattern);
    const RulesInForce rules = InForce(operators, own);
    const std::string folder = some_path({"a", "b"});
    const Effect of_tree = JudgePath(rules, folder, Extent::kTree).effect;
    ASSERT_EQ(JudgePath(InForce(operators, own), folder, Extent::kTree).effect, of_tree) << i;
    ASSERT_LE(JudgePath(InForce(operators, {}), folder, Extent::kTree).effect, of_tree) << i;
    for (int j = 0; j < 10; ++j) {
      const std::string path = folder + (j == 0 ? "" : some_path({"a", "b", "ab", "c"}));
      const Effect of_operators = NaiveEffect(operators, "ann", path);
      const Verdict verdict = JudgePath(rules, path, Extent::kFile);
      ASSERT_EQ(verdict.effect, std::max(of_operators, NaiveEffect(own, "ann", path))) << i << path;
      ASSERT_TRUE(verdict.effect == kAllow ||
                  verdict.by_operator == (verdict.effect == of_operators));
      ASSERT_LE(verdict.effect, of_tree) << i << path;
    }
  }
}

TEST_P(RandomRules, ACommandIsJudgedAsTheModelSaysAndGainsNothingByADisguise) {
  const auto some_pattern = [&] {
    return absl::StrJoin(Some({"git", "push", "ls", "*"}, 2), " ") + Some({"", "*", " *"}, 1)[0];
  };
  const auto judge = [&](const ActionRules& operators, const ActionRules& own, const Argv& argv) {
    CommandLine line(argv);
    return InForce(operators, own)
        .Judge([&](std::string_view it) { return line.Compare(it); })
        .effect;
  };
  for (int i = 0; i < 200; ++i) {
    ActionRules operators = SomeRules(some_pattern);
    const ActionRules own = SomeRules(some_pattern);
    const Argv argv = Some({"git", "push", "ls"}, 3);
    const std::string text = absl::StrJoin(argv, " ");
    ASSERT_EQ(judge(operators, own, argv),
              std::max(NaiveEffect(operators, "ann", text), NaiveEffect(own, "ann", text)))
        << i << " " << text;

    operators.otherwise = kAllow;
    const std::string disguised =
        Some({"", "true; ", "cd a && "}, 1)[0] + Some({"", "A=1 "}, 1)[0] +
        Some({"", "env ", "sudo -u ci "}, 1)[0] + Some({"", "/usr/bin/", "''", "\\"}, 1)[0] +
        absl::StrJoin(argv, Some({" ", "  ", " \"\""}, 1)[0]) + Some({"", " | cat", " &"}, 1)[0];
    for (const Argv& other : {Script(disguised), Argv{"bash", "-lc", disguised}}) {
      const Effect effect = judge(operators, own, other);
      ASSERT_GE(effect, NaiveEffect(operators, "ann", text)) << i << " " << disguised;
      ASSERT_GE(effect, judge(operators, {}, other)) << i << " " << disguised;
    }
    const ActionRules allowlist = {{Rule(kAllow, {argv[0] + "*"})}, kDeny};
    const std::string second = Some({"; x", " && x", " | x", " $(x)", " `x`", " > x", "\nx"}, 1)[0];
    ASSERT_EQ(judge(allowlist, own, Script(text + second)), kDeny) << text << second;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomRules, testing::Range(0, 10));

}  // namespace
}  // namespace sandboxd
