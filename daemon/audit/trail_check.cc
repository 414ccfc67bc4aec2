#include "daemon/audit/trail_check.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"

namespace sandboxd {
namespace {

using enum AuditFaultKind;

constexpr size_t kMaxReported = 100;
constexpr size_t kMaxFindings = 1000;

}  // namespace

TrailCheck::TrailCheck(TrailSnapshot trail, ChainKey key)
    : trail_(std::move(trail)),
      key_(std::move(key)),
      cursor_(trail_.dir, /*files=*/{}, /*first_file=*/0),
      newest_{.sequence = trail_.head.first - 1, .mac = ""} {}

absl::StatusOr<std::optional<AuditReport>> TrailCheck::Step() {
  for (size_t bytes = 0; bytes < kBytesPerStep;) {
    ASSIGN_OR_RETURN(const auto line, cursor_.Next(trail_.end));
    if (!line) return Finish();
    bytes += line->text.size() + 1;
    Take(*line);
    after_last_line_ = {.file = line->start.file, .line = line->number + 1};
    after_torn_line_ = !line->ended;
  }
  return std::nullopt;
}

void TrailCheck::Take(const TrailLine& line) {
  const Place place = {.file = line.start.file, .line = line.number};
  const std::optional<ProvenRecord> record = line.ended ? Prove(key_, line.text) : std::nullopt;
  if (place.file < trail_.head.first) {  // What a prune has yet to remove still proves.
    if (!record) Add(kEdited, place, "the daemon did not write this line");
    return;
  }
  if (!record) {
    TakeUnproven(line);
    return;
  }
  ++records_;
  const uint64_t sequence = record->link.sequence;
  if (sequence <= newest_.sequence) {
    TakeLate(sequence, place);
    return;
  }
  if (record->opening >= Opening::kDisturbed) {
    ExpectUpTo(sequence - 1, kCutTail, after_last_line_);
  } else {
    ExpectUpTo(sequence - 1, kGap, place);
  }
  if (record->previous.sequence == newest_.sequence && !newest_.mac.empty() &&
      record->previous != newest_) {
    Add(kEdited, place,
        absl::StrCat("record ", sequence, " does not follow from the one before it; one of the two",
                     " is from another trail"));
  }
  if (record->opening == Opening::kHeadLost) {
    Add(kBadHead, place,
        absl::StrCat("the head was missing or forged when record ", sequence,
                     " was written, so records may have been cut off before it"));
  }
  newest_ = record->link;
  unproven_ = 0;
  last_late_ = 0;
}

void TrailCheck::TakeUnproven(const TrailLine& line) {
  const Place place = {.file = line.start.file, .line = line.number};
  if (!line.ended) {
    Add(kCutTail, place, "the file ends in the middle of a line");
    return;
  }
  ++unproven_;
  ++records_;
  Add(kEdited, place,
      ClaimedSequence(line.text) ? "the record does not match its MAC" : "the line is no record");
}

void TrailCheck::TakeLate(uint64_t sequence, Place place) {
  bool was_missing = false;
  for (Finding& finding : findings_) {
    if (finding.still_missing > 0 && sequence >= finding.from && sequence <= finding.to) {
      --*finding.still_missing;
      was_missing = true;
    }
  }
  const bool continues_run = last_late_ != 0 && sequence == last_late_ + 1;
  last_late_ = sequence;
  if (continues_run) return;
  Add(kReordered, place,
      absl::StrCat("record ", sequence, was_missing ? " stands" : " stands again", " after record ",
                   newest_.sequence));
}

void TrailCheck::ExpectUpTo(uint64_t sequence, AuditFaultKind kind, Place place) {
  // Lines that were changed or torn have been reported as such.
  if (sequence <= newest_.sequence + unproven_ || after_torn_line_) return;
  const uint64_t from = newest_.sequence + 1;
  const std::string records = from == sequence
                                  ? absl::StrCat("record ", from, " is")
                                  : absl::StrCat("records ", from, " to ", sequence, " are");
  Finding* const finding =
      Add(kind, place, records + (kind == kGap ? " missing" : " missing from the end"));
  if (finding == nullptr) return;
  finding->from = from;
  finding->to = sequence;
  finding->still_missing = sequence - newest_.sequence - unproven_;
}

AuditReport TrailCheck::Finish() {
  const Link& last = trail_.head.last;
  ExpectUpTo(last.sequence, kCutTail, after_last_line_);
  if (newest_.sequence >= last.sequence && !newest_.mac.empty() && newest_ != last) {
    Add(kEdited, {.file = after_last_line_.file, .line = after_last_line_.line - 1},
        "the last record is not the one that the head names");
  }
  for (const uint64_t file : trail_.files) {
    if (file > trail_.end.file) Add(kEdited, {.file = file}, "the daemon did not write this file");
  }
  if (!trail_.head_on_disk) Add(kBadHead, {}, "the head is missing or forged");

  AuditReport report = {.records = records_,
                        .first_sequence = last.sequence == 0 ? 0 : trail_.head.first,
                        .last_sequence = last.sequence};
  for (Finding& finding : findings_) {
    if (finding.still_missing != 0 && report.faults.size() < kMaxReported) {
      report.faults.push_back(std::move(finding.fault));
    }
  }
  // The findings that were kept may all have been explained since.
  if (report.faults.empty() && first_dropped_) report.faults.push_back(*first_dropped_);
  return report;
}

TrailCheck::Finding* TrailCheck::Add(AuditFaultKind kind, Place place, std::string message) {
  AuditFault fault = {.kind = kind,
                      .file = place.file == 0 && place.line == 0 ? "" : TrailFileName(place.file),
                      .line = place.line,
                      .message = std::move(message)};
  if (findings_.size() == kMaxFindings) {
    if (!first_dropped_) first_dropped_ = std::move(fault);
    return nullptr;
  }
  findings_.push_back({.fault = std::move(fault)});
  return &findings_.back();
}

}  // namespace sandboxd
