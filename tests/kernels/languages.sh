#!/bin/sh
# Runs the tours of PHP, Ruby, Perl and Erlang in the root that languages.py has made, once
# /sampling is there. /targets lists this shell, and an idle process of each runtime.
export HOME=/ BRIDGE=/ruby/bridge.so
export ROOTDIR=/usr/lib/erlang EMU=beam PROGNAME=erl
BINDIR=$(echo $ROOTDIR/erts-*/bin)
export BINDIR

erl() {
	"$BINDIR/erlexec" +sbwt none +sbwtdcpu none +sbwtdio none +SDio 1 +pc unicode +fnu -noshell \
		-boot $ROOTDIR/bin/no_dot_erlang "$@"
}

php() {
	/usr/bin/php8.4 -n -d zend_extension=opcache -d opcache.enable_cli=1 \
		-d opcache.file_update_protection=0 -d opcache.jit_buffer_size=8M "$@"
}

/usr/bin/php8.4 -n -r 'sleep(600);' &
idle=$!
/usr/bin/ruby3.3 --disable-gems -e sleep &
idle="$idle $!"
/usr/bin/perl -e sleep &
idle="$idle $!"
sleep 2
echo "$$ $idle" | tr ' ' , >/targets
until [ -e /sampling ]; do sleep 0.2; done

for jit in disable tracing; do
	php -d opcache.jit=$jit /php/tour.php 0.03 split deep names callbacks generators exceptions \
		regex kernel fibers
done >/php.said
for case in names blocks fibers bridge threads; do
	/usr/bin/ruby3.3 --disable-gems /ruby/tour.rb $case 0.04 </dev/null
done >/ruby.said
/usr/bin/perl /perl/tour.pl 0.03 shares deep sorting multicall evals pattern deferring magic names \
	xs >/perl.said
[ ! -e /with_erlang ] ||
	erl -pa /beam -run tour main 0.05 calls shares deep funs nif calls >/erlang.said
# shellcheck disable=SC2086 # it is a list
kill $idle
