# tour.pl SECONDS CASE...: spends that much CPU time in each case.
# Before it does, spin() prints what `caller` says of its stack, once for each stack.
use v5.36;
use experimental qw(defer);
use utf8;
use List::Util qw(first);

binmode STDOUT, ':utf8';
$| = 1;
my ($seconds, @cases) = @ARGV;
my %told;

sub spin ($turns) {
    my @frames;
    for (my $i = 0; my @frame = caller $i; $i++) {
        my $name = $frame[3] ne '(eval)' ? $frame[3] : $frame[7] ? '<file>' : '<eval>';
        push @frames, "$name\t$frame[1]\t$frame[2]" if $name ne '<eval>' || defined $frame[6];
    }
    my $stack = join "\t", reverse @frames;
    say $stack unless $told{$stack}++;
    my $sum = 0;
    $sum += $_ for 1 .. 100_000 * $turns;    # spin
    return 0;
}

sub heavy { spin(3) }
sub light { spin(1) }

sub shares {
    heavy();
    light();
}

sub descend ($depth) { $depth ? descend($depth - 1) : light() }
sub deep { no warnings 'recursion'; descend(90) }

sub compare { light() }

sub sorting {
    my @by_block = sort { light() } 1, 2;
    my @by_name = sort compare 1, 2;
}

sub multicall { first { light() } 1, 2 }

sub evals {
    eval { light(); die "caught\n" };
    eval "#line 1 quoted\nlight(); 1" or die;
    do $0 =~ s/tour.pl$/part.pl/r or die;
}

sub pattern { 'a' =~ /a(?{ light() })/ }

sub deferring { defer { light() } }

package Shop {
    use overload '+' => \&add;
    sub add { main::light() }
    sub TIESCALAR { bless [] }
    sub FETCH { eval { main::light() } }
    sub DESTROY { main::light() }
    sub größe { main::light() }
}

sub magic {
    my $sum = bless([], 'Shop') + 1;
    tie my $tied, 'Shop';
    $sum = $tied;
}

sub names {
    my sub lexical { Shop::größe() }
    sub { lexical() }->();
}

sub inner { cross(\&light) }
sub outer { eval { 1 }; first { inner() } 1 }

sub load_bridge {
    require DynaLoader;
    my $library = DynaLoader::dl_load_file($0 =~ s/tour.pl$/bridge.so/r) or die;
    DynaLoader::dl_install_xsub("main::$_", DynaLoader::dl_find_symbol($library, $_))
      for qw(cross relay);
}

sub xs {
    load_bridge() unless defined &cross;
    cross(\&outer);
}

sub xs_method {
    load_bridge() unless defined &cross;
    relay('main', \&light);
}

sub system_calls {
    open my $zero, '<', '/dev/zero' or die;
    sysread $zero, my $bytes, 1 << 20 for 1 .. 20;
}

# Each plugin is freed before the next takes its place.
sub even ($plugin) { $plugin->() }
sub odd ($plugin) { $plugin->() }

sub churn {
    state $n = 0;
    my $name = 'plugin' . ++$n;
    my $plugin = eval "sub $name { my \$sum; \$sum += \$_ for 1 .. 100_000 } \\&$name";
    $n % 2 ? odd($plugin) : even($plugin);
    delete $main::{$name};
}

sub nap { say 'asleep'; sleep 600 }

sub used { my ($user, $system) = times; $user + $system }

sub visit ($case) {
    my ($end, $run) = (used() + $seconds, main->can($case));
    $run->() while used() < $end;
}

if ($cases[0] eq 'threads') {
    require threads;
    $_->join for map { threads->create(\&visit, $_) } @cases[ 1 .. $#cases ];
} elsif ($cases[0] eq 'forks') {
    fork or visit($_), exit for @cases[ 1 .. $#cases ];
    1 while wait > 0;
} else {
    visit($_) for @cases;
}
